/* Pirogue for C. Every text and path is UTF-8. Nothing is thrown, and nothing aborts on a bad model or input. */

#ifndef PIROGUE_H
#define PIROGUE_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* NOLINTBEGIN(modernize-use-using,performance-enum-size): this is C */

/* Later releases may add to these two. */
typedef enum pirogue_status {
  PIROGUE_OK = 0,
  PIROGUE_FAILED = 1, /* a bad model, option or input, or something unsupported */
  PIROGUE_MISUSE = 2, /* a null pointer, an index out of range, or a call out of order */
  PIROGUE_BUFFER_TOO_SMALL = 3,
  PIROGUE_INTERRUPTED = 4,
  PIROGUE_TIMED_OUT = 5
} pirogue_status;

typedef enum pirogue_dtype {
  PIROGUE_BOOL = 0, /* a byte that is 0 or 1 */
  PIROGUE_I8 = 1,
  PIROGUE_I16 = 2,
  PIROGUE_I32 = 3,
  PIROGUE_I64 = 4,
  PIROGUE_U8 = 5,
  PIROGUE_U16 = 6,
  PIROGUE_U32 = 7,
  PIROGUE_U64 = 8,
  PIROGUE_F16 = 9,
  PIROGUE_BF16 = 10,
  PIROGUE_F32 = 11,
  PIROGUE_F64 = 12
} pirogue_dtype;

/* A dense row-major array in host memory, or the description of one. It owns nothing. */
typedef struct pirogue_tensor {
  const char* name;
  pirogue_dtype dtype;
  int32_t rank;         /* in a description, -1 if it is open */
  const int64_t* shape; /* in a description, -1 for an open size */
  const void* data;     /* aligned as one element is; null in a description */
} pirogue_tensor;

/* Both texts end with a zero. The value may hold others, so its size, less that last one, is given too. */
typedef struct pirogue_property {
  const char* key;
  const char* value;
  size_t value_size;
} pirogue_property;

/* What a model says about itself; a text that it lacks is "". Later releases may add members at the end. */
typedef struct pirogue_metadata {
  const char* producer;
  const char* producer_version;
  const char* description;
  const char* domain;
  const char* graph_name;
  const char* graph_description;
  const int64_t* version;             /* null if it states none */
  const pirogue_property* properties; /* ONNX's metadata_props, sorted by key */
  size_t property_count;
} pirogue_metadata;

typedef struct pirogue_options pirogue_options;
/* Any number of threads may use a model at once. */
typedef struct pirogue_model pirogue_model;
/* A copy of a model's state variables. */
typedef struct pirogue_state pirogue_state;
/* The inputs and outputs of a run. It may be run again and again, by one thread at a time. */
typedef struct pirogue_call pirogue_call;
/* A sequence of runs that carries some outputs to the next run's inputs, and has its own copy of the model's state
 * variables. Any number share a model and run at once. One thread at a time may use each. */
typedef struct pirogue_session pirogue_session;

/* The names of an output, and of the input that it becomes. */
typedef struct pirogue_carry {
  const char* output;
  const char* input;
} pirogue_carry;

/* NOLINTEND(modernize-use-using,performance-enum-size) */

const char* pirogue_version(void);
/* What went wrong in this thread's last call that gave a status, or "". It lasts until the next such call. */
const char* pirogue_message(void);

pirogue_status pirogue_options_create(pirogue_options** options);
/* The names are device, precision, weight_bits, threads, weights, startup, seed and memory_limit (in bytes); optimize,
 * tf32 and data_parallel ("0" or "1"); and backend, plugin, fetch, keep_float, disable_pass, wrt and shape (or shapes),
 * each of which adds to a list. They mean what the command line's flags do: weights is --params, weight_bits "4" is
 * --weights int4, wrt "" is --grad, and a shape is as in "x=1x3x48x-1". */
pirogue_status pirogue_options_set(pirogue_options* options, const char* name, const char* value);
/* Each function that frees takes null too, and handles may be freed in any order. */
void pirogue_options_free(pirogue_options* options);

/* `path` is a file, a folder, or a file without its suffix. `options` may be null. On failure, `*model` is null. */
pirogue_status pirogue_model_load(const char* path, const pirogue_options* options, pirogue_model** model);
/* From what the files hold. Neither is needed afterwards. */
pirogue_status pirogue_model_load_bytes(const void* program, size_t program_size, const void* weights,
                                        size_t weights_size, const pirogue_options* options, pirogue_model** model);
/* Loads what `pirogue compile` wrote, and so runs the machine code in it: give it only a file that you would run as a
 * program. It takes the options threads and memory_limit. The file must not be written to while the model lives.
 * libpirogue_runtime has this in place of the two above, and every other function. */
pirogue_status pirogue_model_load_compiled(const char* path, const pirogue_options* options, pirogue_model** model);
/* Descriptions, in order, that last as long as `model`. An optional input has a default, so a call need not set it. */
pirogue_status pirogue_model_inputs(const pirogue_model* model, const pirogue_tensor** inputs, size_t* count);
pirogue_status pirogue_model_optional_inputs(const pirogue_model* model, const pirogue_tensor** inputs, size_t* count);
pirogue_status pirogue_model_outputs(const pirogue_model* model, const pirogue_tensor** outputs, size_t* count);
/* It lasts as long as `model`. Its texts are the file's own bytes, which are not checked to be UTF-8. */
pirogue_status pirogue_model_metadata(const pirogue_model* model, const pirogue_metadata** metadata);
/* Copies each variable that lasts from run to run: the parameters and moments of a program that is trained. */
pirogue_status pirogue_model_state(const pirogue_model* model, pirogue_state** state);
/* Copies all of these in, by name, or none. */
pirogue_status pirogue_model_set_state(const pirogue_model* model, const pirogue_tensor* values, size_t count);
/* Gives back the working memory that ended runs have left for the next. */
pirogue_status pirogue_model_trim(const pirogue_model* model);
void pirogue_model_free(pirogue_model* model);

/* Sorted by name. They last as long as `state`. */
pirogue_status pirogue_state_values(const pirogue_state* state, const pirogue_tensor** values, size_t* count);
void pirogue_state_free(pirogue_state* state);

pirogue_status pirogue_call_create(const pirogue_model* model, pirogue_call** call);
/* Sets the input `input->name`. Its elements are not copied: each run reads them anew, and none writes them. */
pirogue_status pirogue_call_set_input(pirogue_call* call, const pirogue_tensor* input);
/* Has each run leave an output in `buffer`, of `capacity` bytes; or with null, in memory of the call's own. */
pirogue_status pirogue_call_set_output(pirogue_call* call, size_t index, void* buffer, size_t capacity);
/* The same two, with addresses in the memory of the model's GPU. They are for the device cuda, and not for a session.
 * If a run gives PIROGUE_BUFFER_TOO_SMALL, the buffers there that were large enough have been written. */
pirogue_status pirogue_call_set_device_input(pirogue_call* call, const pirogue_tensor* input);
pirogue_status pirogue_call_set_device_output(pirogue_call* call, size_t index, void* buffer, size_t capacity);
/* A run with such a tensor first waits for this cudaStream_t, by default the null one. Its own work is done when it
 * returns. */
pirogue_status pirogue_call_set_stream(pirogue_call* call, void* stream);
/* Has each run end with PIROGUE_TIMED_OUT after so many seconds; or with zero, take as long as it needs. */
pirogue_status pirogue_call_set_timeout(pirogue_call* call, double seconds);
/* After PIROGUE_BUFFER_TOO_SMALL no buffer has been written, and all the outputs are in the call's own memory. */
pirogue_status pirogue_call_run(pirogue_call* call);
/* The outputs of the last run, in order. They last until the next. */
pirogue_status pirogue_call_outputs(const pirogue_call* call, const pirogue_tensor** outputs, size_t* count);
/* Ends the run in progress, or else the next. It may be called from any thread or signal handler. */
void pirogue_call_interrupt(pirogue_call* call);
void pirogue_call_free(pirogue_call* call);

/* Beside `carries`, each output present.X is carried to the input past_key_values.X, if there is one. A carried input
 * starts as zeros, with the batch size of the first input, and size 0 on its other open axes. */
pirogue_status pirogue_session_create(const pirogue_model* model, const pirogue_carry* carries, size_t count,
                                      pirogue_session** session);
/* A session that goes on from here by itself. */
pirogue_status pirogue_session_fork(const pirogue_session* session, pirogue_session** fork);
/* Descriptions of those that the session does not carry or set, in order. They last as long as `session`. */
pirogue_status pirogue_session_inputs(const pirogue_session* session, const pirogue_tensor** inputs, size_t* count);
pirogue_status pirogue_session_outputs(const pirogue_session* session, const pirogue_tensor** outputs, size_t* count);
/* A call with those inputs and outputs, each run of which is a step of the session. One that fails leaves the session
 * as it was, but one that gives PIROGUE_BUFFER_TOO_SMALL has made its step. */
pirogue_status pirogue_session_call_create(const pirogue_session* session, pirogue_call** call);
/* Copies of the inputs and state variables that it holds, by name. They last until this is next called on `session`. */
pirogue_status pirogue_session_state(pirogue_session* session, const pirogue_tensor** values, size_t* count);
/* Copies all of these in, or none. An input that is not carried is held for every later run. */
pirogue_status pirogue_session_set_state(pirogue_session* session, const pirogue_tensor* values, size_t count);
/* For beam search: row i of the batch becomes the old row `rows[i]`. Rows may repeat or be left out. */
pirogue_status pirogue_session_reorder(pirogue_session* session, const int64_t* rows, size_t count);
/* Makes it like a new session. */
pirogue_status pirogue_session_reset(pirogue_session* session);
void pirogue_session_free(pirogue_session* session);

#ifdef __cplusplus
}
#endif

#endif
