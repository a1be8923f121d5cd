/* The C interface: all ranks average a buffer, which is sent as fp16.
 *
 *     mpirun -np 2 average */

#include <stdio.h>

#include <ringfuse/comm/ringfuse.h>

static void check(ringfuse_engine* engine, ringfuse_status status) {
  if (status == RINGFUSE_OK) return;
  fprintf(stderr, "average: %s\n", ringfuse_error());
  ringfuse_abort(engine, 1);
}

int main(void) {
  ringfuse_engine* engine = NULL;
  check(NULL, ringfuse_open(NULL, &engine));
  const int rank = ringfuse_rank(engine);

  float values[2] = {(float)rank, 8};
  const int64_t shape[1] = {2};
  const ringfuse_buffer buffer = {.data = values, .shape = shape, .dimensions = 1, .type = RINGFUSE_FP32, .gpu = -1};
  const ringfuse_call call = {.size = sizeof call, .op = RINGFUSE_AVERAGE, .wire = RINGFUSE_FP16};
  ringfuse_request* request = NULL;
  check(engine, ringfuse_all_reduce(engine, "values", &call, &buffer, &buffer, 1, &request));
  check(engine, ringfuse_wait(request, NULL));
  ringfuse_release(request);

  if (rank == 0) printf("%g %g\n", values[0], values[1]);
  check(NULL, ringfuse_close(engine));
  return 0;
}
