/* An external TFLite delegate that really computes: float ADD of equal shapes, and the Edge TPU's
 * operator as an ADD too. It declares only the parts of TFLite's binary interface that it touches.
 *
 * Options: log=PATH gets a byte for each partition that it runs; fault=refuse, crash, invoke, nan or subtract.
 * With fault=fused it subtracts only in a partition that has inner tensors, and with fault=hang it also never ends
 * one that has several outputs. */
#include <math.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { OK, FAILED };
enum { ADD = 0, DELEGATE = 51, FLOAT32 = 1 };

typedef struct { int size, data[]; } Ints;
typedef struct { int type; float *data; Ints *dims; char unread[16]; size_t bytes; char rest[64]; } Tensor;
typedef struct { Ints *inputs, *outputs, *intermediates, *temporaries; void *state; } Node;
typedef struct Context Context;
typedef struct Delegate Delegate;
typedef struct {
  void *(*init)(Context *, const char *, size_t);
  void (*free)(Context *, void *);
  int (*prepare)(Context *, Node *), (*invoke)(Context *, Node *);
  void *unread;
  int32_t code;
  const char *custom_name;
  int version;
  void *rest[3];
} Kernel;
struct Context {
  size_t tensor_count;
  int (*plan)(Context *, Ints **);
  Tensor *tensors;
  void *unread;
  int (*resize)(Context *, Tensor *, Ints *);
  void *unused[2];
  int (*node)(Context *, int, Node **, Kernel **);
  int (*replace)(Context *, Kernel, const Ints *, Delegate *);
};
struct Delegate { void *data; int (*prepare)(Context *, Delegate *); void *unused[3];
                  int64_t flags; void *unread; char log[4096], fault[16]; };
typedef struct { Delegate *delegate; Ints *nodes, *inputs, *outputs; } Claim;
typedef struct { Delegate *delegate; int count, ends[][3]; } Partition;

static void *start(Context *context, const char *buffer, size_t length) {
  const Claim *claim = (const Claim *)buffer;
  Partition *part = malloc(sizeof *part + claim->nodes->size * sizeof part->ends[0]);
  part->delegate = claim->delegate;
  part->count = claim->nodes->size;
  for (int at = 0; at < part->count; at++) {
    Node *node;
    Kernel *kernel;
    context->node(context, claim->nodes->data[at], &node, &kernel);
    memcpy(part->ends[at], node->inputs->data, 2 * sizeof(int));
    part->ends[at][2] = node->outputs->data[0];
  }
  return part;
}

static void finish(Context *context, void *part) { free(part); }

static int shape(Context *context, Node *node) {
  Ints *dims = context->tensors[node->inputs->data[0]].dims;
  size_t size = sizeof(Ints) + dims->size * sizeof(int);
  for (int at = 0; at < node->outputs->size; at++)
    if (context->resize(context, &context->tensors[node->outputs->data[at]], memcpy(malloc(size), dims, size)))
      return FAILED;
  return OK;
}

static int run(Context *context, Node *node) {
  Partition *part = node->state;
  if (!strcmp(part->delegate->fault, "invoke")) return FAILED;
  const char *fault = part->delegate->fault;
  int hangs = !strcmp(fault, "hang"), has_inner = part->count > node->outputs->size;
  while (hangs && node->outputs->size > 1) sleep(1);
  float sign = !strcmp(fault, "subtract") || (has_inner && (hangs || !strcmp(fault, "fused"))) ? -1 : 1;
  /* Tensors inside a partition have no memory, so each element goes through all of it in turn. */
  float value[context->tensor_count];
  for (size_t element = 0; element < context->tensors[node->inputs->data[0]].bytes / sizeof(float); element++) {
    for (int at = 0; at < node->inputs->size; at++)
      value[node->inputs->data[at]] = context->tensors[node->inputs->data[at]].data[element];
    for (int at = 0; at < part->count; at++)
      value[part->ends[at][2]] = value[part->ends[at][0]] + sign * value[part->ends[at][1]];
    for (int at = 0; at < node->outputs->size; at++)
      context->tensors[node->outputs->data[at]].data[element] =
          strcmp(fault, "nan") ? value[node->outputs->data[at]] : NAN;
  }
  FILE *log = *part->delegate->log ? fopen(part->delegate->log, "a") : NULL;
  if (log) fputc('.', log), fclose(log);
  return OK;
}

static int claim(Context *context, Delegate *delegate) {
  if (!strcmp(delegate->fault, "crash")) raise(SIGSEGV);
  Ints *plan;
  context->plan(context, &plan);
  Ints *taken = calloc(plan->size + 1, sizeof(int));
  for (int at = 0; at < plan->size; at++) {
    Node *node;
    Kernel *kernel;
    context->node(context, plan->data[at], &node, &kernel);
    if (kernel->custom_name ? strcmp(kernel->custom_name, "edgetpu-custom-op") : kernel->code != ADD) continue;
    Tensor *a = &context->tensors[node->inputs->data[0]], *b = &context->tensors[node->inputs->data[1]];
    if (a->type == FLOAT32 && a->bytes == b->bytes) taken->data[taken->size++] = plan->data[at];
  }
  Kernel kernel = {start, finish, shape, run, .code = DELEGATE, .custom_name = "Adder", .version = 1};
  int status = context->replace(context, kernel, taken, delegate);
  free(taken);
  return status;
}

Delegate *tflite_plugin_create_delegate(char **keys, char **values, size_t count, void (*complain)(const char *)) {
  Delegate *delegate = calloc(1, sizeof *delegate);
  delegate->prepare = claim;
  delegate->flags = 1; /* Ask it before the operators are prepared, which a custom one cannot be. */
  for (size_t at = 0; at < count; at++) {
    if (!strcmp(keys[at], "log")) snprintf(delegate->log, sizeof delegate->log, "%s", values[at]);
    if (!strcmp(keys[at], "fault")) snprintf(delegate->fault, sizeof delegate->fault, "%s", values[at]);
  }
  if (!strcmp(delegate->fault, "refuse")) {
    complain("no adder is attached");
    free(delegate);
    return NULL;
  }
  return delegate;
}

void tflite_plugin_destroy_delegate(Delegate *delegate) { free(delegate); }
