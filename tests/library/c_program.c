/* Checks the C interface from C, on any number of ranks. The argument names the scenario. */

#include <dlpack/dlpack.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <ringfuse/comm/ringfuse.h>

static ringfuse_engine* engine;
static int rank;
static int size;

static void require(int holds, int line) {
  if (holds) return;
  fprintf(stderr, "c_program.c:%d fails on rank %d; the last error is: %s\n", line, rank, ringfuse_error());
  ringfuse_abort(engine, 1);
}
#define REQUIRE(condition) require(condition, __LINE__)
#define OK(call) REQUIRE((call) == RINGFUSE_OK)
#define FAILS(call, status, words) REQUIRE((call) == (status) && strstr(ringfuse_error(), words) != NULL)

static ringfuse_buffer vector(void* data, const int64_t* length, int type) {
  return (ringfuse_buffer){.data = data, .shape = length, .dimensions = 1, .type = type, .gpu = -1};
}

static ringfuse_status finish(ringfuse_request* request) {
  const ringfuse_status status = ringfuse_wait(request, NULL);
  REQUIRE(ringfuse_is_done(request));
  ringfuse_release(request);
  return status;
}

static int64_t sum_in_set(int64_t value, int set) {
  const ringfuse_buffer scalar = {.data = &value, .type = RINGFUSE_INT64, .gpu = -1};
  const ringfuse_call call = {.size = sizeof call, .op = RINGFUSE_SUM, .set = set};
  ringfuse_request* request = NULL;
  OK(ringfuse_all_reduce(engine, "sum", &call, &scalar, &scalar, 1, &request));
  OK(finish(request));
  return value;
}

static void reduce_in_any_order(void) {
  const int64_t two = 2;
  double values[2][2] = {{rank, 1}, {-rank, 2}};
  const ringfuse_buffer buffers[2] = {vector(values[0], &two, RINGFUSE_FP64), vector(values[1], &two, RINGFUSE_FP64)};
  const ringfuse_call calls[2] = {
      {.size = sizeof calls[0], .op = RINGFUSE_SUM, .is_scaled = 1, .prescale = 4, .postscale = 0.5},
      {.size = sizeof calls[0], .op = RINGFUSE_MIN}};
  ringfuse_request* requests[2];
  for (int turn = 0; turn < 2; ++turn) {
    const int i = (turn + rank) % 2;
    OK(ringfuse_all_reduce(engine, i ? "least" : "scaled", &calls[i], &buffers[i], &buffers[i], 1, &requests[i]));
  }
  OK(finish(requests[0]));
  OK(finish(requests[1]));
  REQUIRE(values[0][0] == size * (size - 1) && values[0][1] == 2 * size);
  REQUIRE(values[1][0] == 1 - size && values[1][1] == 2);
}

static void pass_round_a_group(void) {
  int ranks[8];
  for (int member = 0; member < size; ++member) ranks[member] = size - 1 - member;
  ringfuse_group* group = NULL;
  OK(ringfuse_group_open(engine, "reversed", ranks, size, &group));
  const int member = size - 1 - rank;
  const int64_t members = size;
  int32_t own = 10 * rank;
  int32_t all[8] = {0};
  const ringfuse_buffer one = {.data = &own, .type = RINGFUSE_INT32, .gpu = -1};
  const ringfuse_buffer whole = vector(all, &members, RINGFUSE_INT32);
  ringfuse_request* request = NULL;
  OK(ringfuse_group_gather(group, NULL, &one, member == 0 ? &whole : NULL, 1, 0, &request));
  OK(finish(request));
  for (int each = 0; each < size && member == 0; ++each) REQUIRE(all[each]++ == 10 * ranks[each]);
  OK(ringfuse_group_scatter(group, NULL, member == 0 ? &whole : NULL, &one, 1, 0, &request));
  OK(finish(request));
  REQUIRE(own == 10 * rank + 1);
  FAILS(ringfuse_group_broadcast(group, NULL, &one, size, &request), RINGFUSE_REFUSED, "the root is");

  if (size > 1) {
    int32_t arrived = 0;
    const ringfuse_buffer arrival = {.data = &arrived, .type = RINGFUSE_INT32, .gpu = -1};
    ringfuse_request* receive = NULL;
    OK(ringfuse_group_receive(group, NULL, &arrival, RINGFUSE_ANY_SOURCE, 5, &receive));
    FAILS(ringfuse_wait_for(receive, NULL, 0), RINGFUSE_TIMED_OUT, "from any rank");
    OK(ringfuse_group_barrier(group, NULL, &request));
    OK(finish(request));
    OK(ringfuse_group_send(group, NULL, &one, (member + 1) % size, 5, &request));
    OK(finish(request));
    OK(ringfuse_wait_for(receive, NULL, 100));
    REQUIRE(ringfuse_source(receive) == (member + size - 1) % size && arrived == 10 * ((rank + 1) % size) + 1);
    ringfuse_release(receive);
  }
  ringfuse_group_close(group);
}

static void reduce_from_dlpack(void) {
  float values[5] = {-1, (float)rank, 1, 2, 3};
  int64_t shape[2] = {2, 2};
  int64_t strides[2] = {1, 2};
  DLTensor tensor = {values, {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, shape, strides, sizeof values[0]};
  ringfuse_buffer buffer = ringfuse_from_dlpack(&tensor);
  ringfuse_request* request = NULL;
  OK(ringfuse_all_reduce(engine, "transposed", NULL, &buffer, &buffer, 1, &request));
  OK(finish(request));
  REQUIRE(values[0] == -1 && values[1] == (float)(size - 1) / 2 && values[4] == 3);

  FAILS(ringfuse_all_gather(engine, "rows", NULL, &buffer, &request), RINGFUSE_REFUSED, "row-major");
  strides[1] = 3;
  FAILS(ringfuse_all_reduce(engine, "gaps", NULL, &buffer, &buffer, 1, &request), RINGFUSE_REFUSED, "has gaps");
  tensor.dtype.code = kDLComplex;
  buffer = ringfuse_from_dlpack(&tensor);
  FAILS(ringfuse_all_reduce(engine, "complex", NULL, &buffer, &buffer, 1, &request), RINGFUSE_REFUSED,
        "not a valid type");
}

/* Returns the number of rows. */
static int64_t copy_rows(ringfuse_request* request, int32_t* values, int64_t* by_member) {
  int64_t rows = 0;
  OK(ringfuse_wait(request, NULL));
  OK(ringfuse_result_rows(request, &rows, by_member));
  ringfuse_buffer output = vector(values, &rows, RINGFUSE_FP32);
  FAILS(ringfuse_copy_result(request, &output, NULL), RINGFUSE_REFUSED, "int32");
  output.type = RINGFUSE_INT32;
  OK(ringfuse_copy_result(request, &output, NULL));
  ringfuse_release(request);
  return rows;
}

static void move_rows(void) {
  int32_t sent[8];
  int32_t got[32];
  int64_t by_member[8];
  for (int i = 0; i < 8; ++i) sent[i] = 10 * rank + i;
  int64_t rows = rank + 1;
  const ringfuse_buffer input = vector(sent, &rows, RINGFUSE_INT32);
  ringfuse_request* request = NULL;
  OK(ringfuse_all_gather(engine, "rows", NULL, &input, &request));
  const int64_t gathered = copy_rows(request, got, by_member);
  REQUIRE(gathered == size * (size + 1) / 2 && by_member[size - 1] == size && got[gathered - 1] == 11 * (size - 1));

  rows = size;
  OK(ringfuse_all_to_all(engine, "rows", NULL, &input, NULL, 0, &request));
  REQUIRE(copy_rows(request, got, by_member) == size && got[size - 1] == 10 * (size - 1) + rank);

  const ringfuse_call largest = {.size = sizeof largest, .op = RINGFUSE_MAX};
  OK(ringfuse_reduce_scatter(engine, "rows", &largest, &input, &request));
  REQUIRE(copy_rows(request, got, NULL) == 1 && got[0] == 10 * (size - 1) + rank);

  OK(ringfuse_broadcast(engine, "rows", NULL, &input, &input, size - 1, &request));
  OK(finish(request));
  REQUIRE(sent[0] == 10 * (size - 1));
}

static void make_invalid_calls(void) {
  float values[8] = {0};
  const int64_t length = rank + 1;
  const ringfuse_buffer buffer = vector(values, &length, RINGFUSE_FP32);
  const ringfuse_call without_size = {.op = RINGFUSE_SUM};
  ringfuse_request* request = NULL;
  FAILS(ringfuse_all_reduce(engine, NULL, NULL, &buffer, &buffer, 1, &request), RINGFUSE_REFUSED, "'name' is null");
  FAILS(ringfuse_all_reduce(engine, "a", &without_size, &buffer, &buffer, 1, &request), RINGFUSE_REFUSED, "sizeof");
  REQUIRE(request == NULL);
  OK(ringfuse_broadcast(engine, "a", NULL, &buffer, &buffer, size, &request));
  FAILS(finish(request), RINGFUSE_MISMATCH, "root");
  if (size == 1) return;
  OK(ringfuse_all_reduce(engine, "uneven", NULL, &buffer, &buffer, 1, &request));
  FAILS(finish(request), RINGFUSE_MISMATCH, "'uneven'");
}

/* A program that was built before a field was added, or after. */
static void call_with_other_releases_structs(void) {
  int32_t value = 1;
  const ringfuse_buffer scalar = {.data = &value, .type = RINGFUSE_INT32, .gpu = -1};
  const ringfuse_call older = {.size = offsetof(ringfuse_call, wire), .op = RINGFUSE_SUM, .wire = -1};
  const struct {
    ringfuse_call call;
    int64_t added;
  } newer = {{.size = sizeof newer, .op = RINGFUSE_SUM}, 0};
  ringfuse_request* request = NULL;
  OK(ringfuse_all_reduce(engine, "older", &older, &scalar, &scalar, 1, &request));
  OK(finish(request));
  OK(ringfuse_all_reduce(engine, "newer", &newer.call, &scalar, &scalar, 1, &request));
  OK(finish(request));
  REQUIRE(value == size * size);
}

static void use_a_set_and_join(void) {
  const int members[2] = {0, size - 1};
  int set = 0;
  if (size > 2) {
    OK(ringfuse_add_set(engine, members, 2, &set));
    if (rank == 0 || rank == size - 1) REQUIRE(sum_in_set(rank + 1, set) == size + 1);
    OK(ringfuse_remove_set(engine, set));
  }
  OK(ringfuse_barrier(engine, 0));
  int last = -1;
  for (int step = 0; step < rank; ++step) REQUIRE(sum_in_set(1, 0) == size - 1 - step);
  OK(ringfuse_join(engine, &last));
  REQUIRE(last == size - 1);
}

static void run_engine(const ringfuse_options* options) {
  OK(ringfuse_open(options, &engine));
  rank = ringfuse_rank(engine);
  size = ringfuse_size(engine);
  REQUIRE(ringfuse_node_of(engine, size - 1) == 0 && ringfuse_node_of(engine, size) == -1);
  reduce_in_any_order();
  reduce_from_dlpack();
  pass_round_a_group();
  move_rows();
  make_invalid_calls();
  call_with_other_releases_structs();
  use_a_set_and_join();
  const ringfuse_status closed = ringfuse_close(engine);
  engine = NULL;
  OK(closed);
  if (rank == 0) printf("%d ranks passed\n", size);
}

/* Even and odd ranks have an engine each, twice over. */
static void run_in_own_mpi(void) {
  int granted = 0;
  MPI_Comm half = MPI_COMM_NULL;
  MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &granted);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_split(MPI_COMM_WORLD, rank % 2, 0, &half);
  const int handle = MPI_Comm_c2f(half);
  const ringfuse_options options = {.size = sizeof options, .communicator = &handle};
  run_engine(&options);
  run_engine(&options);
  MPI_Comm_free(&half);
  MPI_Finalize();
}

static int plans(const ringfuse_bucket_options* options, const int64_t bytes[6], const char* expected) {
  int buckets[6];
  OK(ringfuse_plan_buckets(options, bytes, 6, buckets));
  for (int i = 0; i < 6; ++i) {
    if (buckets[i] != expected[i] - '0') return 0;
  }
  return 1;
}

static void plan_buckets(void) {
  const int64_t small[6] = {30, 10, 99, 0, 1, 500};
  ringfuse_bucket_options options = {.size = sizeof options, .bucket_bytes = 100, .first_bucket_bytes = 40};
  REQUIRE(plans(&options, small, "001112"));
  options.first_bucket_bytes = 1000;
  REQUIRE(plans(&options, small, "000111"));
  options.bucket_bytes = -1;
  REQUIRE(plans(&options, small, "012345"));

  /* By default the first bucket closes at 262,144 bytes, and the others at a tenth of these 4,000,000. */
  const int64_t large[6] = {262143, 1, 399999, 1, 3337855, 1};
  REQUIRE(plans(NULL, large, "001123"));
  REQUIRE(plans(NULL, small, "000000"));

  const int64_t invalid[3] = {INT64_MAX, 1, -4};
  int buckets[2];
  OK(ringfuse_plan_buckets(NULL, NULL, 0, NULL));
  FAILS(ringfuse_plan_buckets(NULL, small, -1, buckets), RINGFUSE_REFUSED, "count of tensors is -1");
  FAILS(ringfuse_plan_buckets(NULL, NULL, 1, buckets), RINGFUSE_REFUSED, "'tensor_bytes' is null");
  FAILS(ringfuse_plan_buckets(NULL, small, 1, NULL), RINGFUSE_REFUSED, "'buckets' is null");
  FAILS(ringfuse_plan_buckets(NULL, invalid, 2, buckets), RINGFUSE_REFUSED, "holds 1.");
  FAILS(ringfuse_plan_buckets(NULL, invalid + 2, 1, buckets), RINGFUSE_REFUSED, "holds -4.");
  puts("buckets passed");
}

static void abort_on_one_rank(void) {
  OK(ringfuse_open(NULL, &engine));
  if (ringfuse_rank(engine) == 1) ringfuse_abort(engine, 7);
  ringfuse_barrier(engine, 0);
}

/* Rank 0 outlasts the test, unless the other's status ends it. */
static int exit_on_one_rank(int status) {
  OK(ringfuse_open(NULL, &engine));
  REQUIRE(ringfuse_owns_mpi(engine));
  OK(ringfuse_close_at_exit(engine));
  if (ringfuse_rank(engine) == 1) return status;
  if (status != 0) sleep(1000);
  return 0;
}

int main(int argc, char** argv) {
  const char* scenario = argc > 1 ? argv[1] : "";
  if (strcmp(scenario, "world") == 0) run_engine(NULL);
  if (strcmp(scenario, "own-mpi") == 0) run_in_own_mpi();
  if (strcmp(scenario, "buckets") == 0) plan_buckets();
  if (strcmp(scenario, "abort") == 0) abort_on_one_rank();
  if (strcmp(scenario, "abort-early") == 0) ringfuse_abort(NULL, 7);
  if (strcmp(scenario, "exit-0") == 0) return exit_on_one_rank(0);
  if (strcmp(scenario, "exit-7") == 0) return exit_on_one_rank(7);
  return 0;
}
