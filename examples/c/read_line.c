/* Reads one line of text from a PGM picture, with the PP-OCRv6 recogniser compiled ahead of time.
 *
 *     pirogue compile PP-OCRv6_rec_small.onnx -o rec.pirx
 *     cc -O2 -static read_line.c -o read_line $(pkg-config --static --cflags --libs pirogue-runtime)
 *     ./read_line rec.pirx line.pgm
 */

#include <pirogue/pirogue.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { kHeight = 48, kChannels = 3, kMinWidth = 16, kMaxSide = 8192 };

typedef struct {
  int width, height;
  unsigned char* pixels;
} Picture;

static void require(int holds, const char* subject, const char* complaint) {
  if (holds) return;
  fprintf(stderr, "%s: %s\n", subject, complaint);
  exit(1);
}

static void check(pirogue_status status) { require(status == PIROGUE_OK, "read_line", pirogue_message()); }

/* Gives 0 if there is none. Comments may come before it. */
static int read_header_number(FILE* file) {
  int number = 0;
  while (fscanf(file, " #%*[^\n]%n", &number) == 0 && number > 0) number = 0;
  return fscanf(file, "%5d", &number) == 1 ? number : 0;
}

static Picture read_pgm(const char* path) {
  FILE* file = fopen(path, "rb");
  require(file != NULL, path, "cannot open it");
  require(fgetc(file) == 'P' && fgetc(file) == '5', path, "this is not a binary PGM picture");
  Picture picture;
  picture.width = read_header_number(file);
  picture.height = read_header_number(file);
  require(read_header_number(file) == 255 && fgetc(file) != EOF, path, "its white must be 255");
  require(picture.width > 0 && picture.height > 0 && picture.width <= kMaxSide && picture.height <= kMaxSide, path,
          "its sides must be from 1 to 8192");
  const size_t count = (size_t)picture.width * picture.height;
  picture.pixels = malloc(count);
  require(picture.pixels && fread(picture.pixels, 1, count, file) == count, path, "it is cut short");
  fclose(file);
  return picture;
}

/* As the model was trained: 48 pixels high, from -1 to 1. Each is the mean of the pixels that it covers. */
static float* to_input(const Picture* picture, int width) {
  float* input = malloc(sizeof(float) * kChannels * kHeight * width);
  require(input != NULL, "read_line", "out of memory");
  for (long i = 0; i < (long)kChannels * kHeight * width; ++i) {
    const long x = i % width, y = i / width % kHeight;
    long sum = 0, count = 0;
    for (long row = y * picture->height / kHeight; row * kHeight < (y + 1) * picture->height; ++row) {
      for (long column = x * picture->width / width; column * width < (x + 1) * picture->width; ++column, ++count) {
        sum += picture->pixels[row * picture->width + column];
      }
    }
    input[i] = (float)sum / (float)count / 127.5F - 1;
  }
  return input;
}

/* A letter on each line. */
static const char* dictionary_of(const pirogue_model* model) {
  const pirogue_metadata* metadata;
  check(pirogue_model_metadata(model, &metadata));
  for (size_t i = 0; i < metadata->property_count; ++i) {
    if (strcmp(metadata->properties[i].key, "character") == 0) return metadata->properties[i].value;
  }
  require(0, "read_line", "the model's metadata has no dictionary");
  return NULL;
}

/* Greedy CTC decoding. Class 0 is the blank, and the last class is the space. */
static void print_text(const pirogue_tensor* scores, const char* dictionary) {
  const int64_t steps = scores->shape[1], classes = scores->shape[2];
  for (int64_t step = 0, previous = 0; step < steps; ++step) {
    const float* row = (const float*)scores->data + step * classes;
    int64_t best = 0;
    for (int64_t i = 1; i < classes; ++i) best = row[i] > row[best] ? i : best;
    if (best != previous && best != 0) {
      const char* letter = best == classes - 1 ? " " : dictionary;
      for (int64_t line = 1; line < best && strchr(letter, '\n'); ++line) letter = strchr(letter, '\n') + 1;
      fwrite(letter, 1, strcspn(letter, "\n"), stdout);
    }
    previous = best;
  }
  putchar('\n');
}

int main(int argc, char** argv) {
  if (argc != 3) {
    fprintf(stderr, "usage: read_line MODEL.pirx PICTURE.pgm\n");
    return 2;
  }
  const Picture picture = read_pgm(argv[2]);
  const int scaled = picture.width * kHeight / picture.height, width = scaled < kMinWidth ? kMinWidth : scaled;
  const int64_t shape[] = {1, kChannels, kHeight, width};
  float* pixels = to_input(&picture, width);
  const pirogue_tensor input = {.name = "x", .dtype = PIROGUE_F32, .rank = 4, .shape = shape, .data = pixels};

  pirogue_model* model;
  pirogue_call* call;
  const pirogue_tensor* outputs;
  size_t count;
  check(pirogue_model_load_compiled(argv[1], NULL, &model));
  check(pirogue_call_create(model, &call));
  check(pirogue_call_set_input(call, &input));
  check(pirogue_call_run(call));
  check(pirogue_call_outputs(call, &outputs, &count));
  require(count == 1 && outputs->dtype == PIROGUE_F32 && outputs->rank == 3, argv[1], "this is not a recogniser");
  print_text(outputs, dictionary_of(model));

  pirogue_call_free(call);
  pirogue_model_free(model);
  free(pixels);
  free(picture.pixels);
  return 0;
}
