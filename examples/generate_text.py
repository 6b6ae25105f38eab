"""Answers a question with SmolLM2, a token at a time. A session keeps the cache from each step to the next."""

import argparse
import itertools
import json
import sys
import time
from collections.abc import Iterator

import jinja2
import numpy as np
from exported import exported
from tokenizers import Tokenizer
from tokenizers.decoders import DecodeStream

import pirogue


def greedy_search(model: pirogue.Model, prompt: list[int], end_token: int) -> Iterator[int]:
    """Each next token, up to and with `end_token`."""
    session, tokens, length = model.session(), prompt, 0
    while True:
        positions = np.arange(length, length + len(tokens))
        length += len(tokens)
        inputs = {
            "input_ids": [tokens],
            "position_ids": positions[None],
            "attention_mask": np.ones((1, length), np.int64),
        }
        (logits,) = session.run(inputs)
        tokens = [int(logits[0, -1].argmax())]
        yield tokens[0]
        if tokens[0] == end_token:
            return


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("question", nargs="?", default="What is a pirogue?")
    parser.add_argument("--max-tokens", type=int, default=200, help="of the answer")
    parser.add_argument("--threads", type=int)
    parser.add_argument("--ids", action="store_true", help="print the tokens' numbers in place of their text")
    options = parser.parse_args()
    if options.max_tokens < 0:
        parser.error("--max-tokens cannot be negative")

    folder = exported("HuggingFaceTB/SmolLM2-135M-Instruct", "text-generation-with-past")
    config = json.loads((folder / "config.json").read_text(encoding="utf-8"))
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    template = jinja2.Template((folder / "chat_template.jinja").read_text(encoding="utf-8"))
    chat = template.render(messages=[{"role": "user", "content": options.question}], add_generation_prompt=True)
    prompt, longest = tokenizer.encode(chat).ids, config["max_position_embeddings"]
    if len(prompt) >= longest:
        sys.exit(f"the prompt has {len(prompt)} tokens, and the model reads at most {longest}")
    model = pirogue.load(folder / "model.onnx", threads=options.threads)

    stream, times = DecodeStream(skip_special_tokens=True), [time.perf_counter()]
    answer = greedy_search(model, prompt, config["eos_token_id"])
    for token in itertools.islice(answer, min(options.max_tokens, longest - len(prompt))):
        # A token may end in the middle of a character, and then gives no text yet.
        print(f"{token} " if options.ids else stream.step(tokenizer, token) or "", end="", flush=True)
        times.append(time.perf_counter())
    print()
    if len(times) > 2:
        first, *others = np.diff(times) * 1e3
        print(
            f"{first:.0f} ms for {len(prompt)} tokens of prompt, then {np.median(others):.1f} ms a token",
            file=sys.stderr,
        )


if __name__ == "__main__":
    main()
