/* The C interface to ringfuse's engine: named collectives on the caller's memory, on the host or on a GPU.
 *
 * It is stable: functions and constants are only ever added, and a struct with a `size` only grows at its end.
 * Any thread may submit and wait. All ranks call the functions marked "Collective" in the same order, each rank from
 * one thread. */
#ifndef RINGFUSE_COMM_RINGFUSE_H
#define RINGFUSE_COMM_RINGFUSE_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* NOLINTBEGIN(modernize-use-using, readability-identifier-naming): this is C. */

typedef struct ringfuse_engine ringfuse_engine;
typedef struct ringfuse_group ringfuse_group;
typedef struct ringfuse_request ringfuse_request;

/* After any status but RINGFUSE_OK, ringfuse_error gives the reason. */
typedef enum {
  RINGFUSE_OK = 0,
  RINGFUSE_REFUSED = 1,  /* The arguments were invalid, and the call did nothing. */
  RINGFUSE_MISMATCH = 2, /* The ranks' calls do not match. All that took part get this; the engine stays usable. */
  RINGFUSE_FAILED = 3,   /* The network, a device or memory has failed. Call ringfuse_abort. */
  RINGFUSE_TIMED_OUT = 4 /* Only from ringfuse_wait_for. The request is still in flight. */
} ringfuse_status;

enum { RINGFUSE_AVERAGE = 0, RINGFUSE_SUM = 1, RINGFUSE_MIN = 2, RINGFUSE_MAX = 3, RINGFUSE_PRODUCT = 4 };

/* For all-reduces of floats, with coefficients for each buffer. The second averages within each node first. */
enum { RINGFUSE_ADASUM = 5, RINGFUSE_ADASUM_OF_NODES = 6 };

enum {
  RINGFUSE_FP32 = 1,
  RINGFUSE_FP16 = 2,
  RINGFUSE_BF16 = 3,
  RINGFUSE_UINT8 = 4,
  RINGFUSE_INT32 = 5,
  RINGFUSE_FP64 = 6,
  RINGFUSE_INT8 = 7,
  RINGFUSE_INT16 = 8,
  RINGFUSE_INT64 = 9,
  RINGFUSE_BOOL = 10
};

/* The transport for buffers on a GPU. AUTO is NCCL if all ranks can load it, else MPI through pinned memory. */
enum { RINGFUSE_GPU_AUTO = 0, RINGFUSE_GPU_NCCL = 1, RINGFUSE_GPU_MPI = 2, RINGFUSE_GPU_NONE = 3 };

/* The message of this thread's last failure. It names the cause and the remedy. */
const char* ringfuse_error(void);

/* As in "0.1.0" and "Open MPI v4.1.4". Neither needs an engine. */
const char* ringfuse_version(void);
const char* ringfuse_mpi_version(void);

/* Whether this build has the GPU module "cuda" or "nccl". */
int ringfuse_has_module(const char* name);

/* The NCCL_VERSION_CODE that the module was built with, or 0 without it. */
int ringfuse_nccl_version(void);

/* The engine */

/* Set `size` to the struct's sizeof. In every other field, zero selects the default. */
typedef struct {
  size_t size;
  const int* communicator; /* A handle from MPI_Comm_c2f. By default MPI_COMM_WORLD, and MPI is started if need be. */
  const int* ranks;        /* Only these of its ranks take part, in this order. By default all. */
  int rank_count;
  int wants_thread_multiple; /* Start MPI with MPI_THREAD_MULTIPLE, so that the program may call MPI too. */
  int gpu_transport;
  int64_t fusion_bytes;      /* Small all-reduces are fused up to this size: 16 MiB. Negative for no fusion. */
  double stall_timeout;      /* Seconds until a stall ends the job: 1,800. Infinite only warns; negative is off. */
  double stall_warning;      /* Seconds until a stall warning: 60, or half the timeout. */
  const char* stall_setting; /* The name by which the watchdog's messages tell users to set the timeout. */
} ringfuse_options;

/* Collective. `options` may be null. A program that runs MPI itself needs MPI_THREAD_MULTIPLE to call it meanwhile. */
ringfuse_status ringfuse_open(const ringfuse_options* options, ringfuse_engine** engine);

/* Collective, and waits for all ranks however long they take. A collective that needs a rank which is closing fails.
 * Finalizes MPI if ringfuse_open started it. The engine is gone even if this fails. Requests stay until released. */
ringfuse_status ringfuse_close(ringfuse_engine* engine);

/* In place of ringfuse_close, for a caller that cannot see the exit status, such as an interpreter's exit handler.
 * The engine closes when the process exits with status 0. Any other status ends the whole job with that status.
 * Buffers in flight must last until then. Refused if the program has started MPI, since it ends MPI before that. */
ringfuse_status ringfuse_close_at_exit(ringfuse_engine* engine);

/* Ends every process of the job. For an error that the other ranks do not know of. With a null engine it only exits. */
void ringfuse_abort(ringfuse_engine* engine, int status);

int ringfuse_rank(const ringfuse_engine* engine);
int ringfuse_size(const ringfuse_engine* engine);

/* Nodes are numbered in the order of their lowest ranks. -1 if there is no such rank. */
int ringfuse_node_of(const ringfuse_engine* engine, int rank);

/* Whether MPI runs with MPI_THREAD_MULTIPLE. */
int ringfuse_has_thread_multiple(const ringfuse_engine* engine);

/* Whether ringfuse_open has started MPI, and not the program. */
int ringfuse_owns_mpi(const ringfuse_engine* engine);

/* Selects this rank's one GPU, by CUDA's number. Otherwise the first buffer on a GPU selects it. */
ringfuse_status ringfuse_use_gpu(ringfuse_engine* engine, int gpu);

/* From now on the watchdog lets the job stall for `seconds`, if that is longer than before. One rank's call is enough.
 * A rank that is frozen or cut off still ends the job after `stall_timeout`. */
void ringfuse_extend_stall_timeout(ringfuse_engine* engine, double seconds);

/* Process sets. Collective, for members and non-members alike. Set 0 has all ranks. */
ringfuse_status ringfuse_add_set(ringfuse_engine* engine, const int* ranks, int count, int* set);
ringfuse_status ringfuse_remove_set(ringfuse_engine* engine, int set);

/* Traces this rank's collectives into a file for Perfetto, until the next call. A null path stops tracing.
 * With `marks_cycles`, a line is drawn where each batch of fused collectives begins. */
ringfuse_status ringfuse_trace(ringfuse_engine* engine, const char* path, int marks_cycles);

/* Collectives. Each returns at once with a request. Every member of the set submits a name once, in any order, and may
 * use it again when it has ended. Until then the buffers' memory must be left alone; the structs are copied. */

/* An array without gaps. An all-reduce takes its dimensions in any order in memory; the others need row-major order. */
typedef struct {
  void* data;
  const int64_t* shape;
  const int64_t* strides; /* In elements. Null for row-major order. */
  int32_t dimensions;
  int32_t type;
  int32_t gpu; /* CUDA's number, or -1 for the host. */
} ringfuse_buffer;

/* Set `size` to the struct's sizeof. In every other field, zero selects the default. */
typedef struct {
  size_t size;
  void* stream;    /* For buffers on a GPU: the cudaStream_t whose queued work writes them. */
  double prescale; /* result = postscale * op(prescale * values). Both apply only if `is_scaled`. */
  double postscale;
  int32_t is_scaled;
  int32_t set;
  int32_t op;
  int32_t wire;          /* The type to send, by default the buffers'. fp32, fp16 and bf16 convert to each other. */
  int32_t travels_alone; /* Never fuse it with other calls, so that even NCCL gives a rerun the same bits. */
  int64_t waits_next;    /* For a group's call: ringfuse_wait follows at once, so the engine's thread can sleep on. */
} ringfuse_call;

/* In all of these `call` may be null. */

/* The `count` inputs have one type and one device, and are reduced as one. `outputs` may be the inputs. */
ringfuse_status ringfuse_all_reduce(ringfuse_engine* engine, const char* name, const ringfuse_call* call,
                                    const ringfuse_buffer* inputs, const ringfuse_buffer* outputs, int count,
                                    ringfuse_request** request);

/* `root` is a rank of the engine. `output` may be `input`. */
ringfuse_status ringfuse_broadcast(ringfuse_engine* engine, const char* name, const ringfuse_call* call,
                                   const ringfuse_buffer* input, const ringfuse_buffer* output, int root,
                                   ringfuse_request** request);

/* The next three work along the first dimension, and keep their result for ringfuse_copy_result. */

/* Reduces, and gives each member a part. The first members get the rows that are left over. */
ringfuse_status ringfuse_reduce_scatter(ringfuse_engine* engine, const char* name, const ringfuse_call* call,
                                        const ringfuse_buffer* input, ringfuse_request** request);

/* Concatenates the members' rows, which may differ in number. */
ringfuse_status ringfuse_all_gather(ringfuse_engine* engine, const char* name, const ringfuse_call* call,
                                    const ringfuse_buffer* input, ringfuse_request** request);

/* Sends each member the next `splits[member]` rows, or equal parts if `split_count` is 0. */
ringfuse_status ringfuse_all_to_all(ringfuse_engine* engine, const char* name, const ringfuse_call* call,
                                    const ringfuse_buffer* input, const int64_t* splits, int split_count,
                                    ringfuse_request** request);

/* Whether ringfuse_wait would return at once. */
int ringfuse_is_done(const ringfuse_request* request);

/* On a GPU it does not wait for the device: later work on `stream` sees the result, and may reuse the buffers. */
ringfuse_status ringfuse_wait(ringfuse_request* request, void* stream);

/* After the wait: the rows of the result. Unless `by_member` is null, an all-gather or an all-to-all also writes there
 * how many came from each member. */
ringfuse_status ringfuse_result_rows(ringfuse_request* request, int64_t* rows, int64_t* by_member);

/* After the wait. `output` has the result's type, device and size. On a GPU the copy is ordered with `stream`. */
ringfuse_status ringfuse_copy_result(ringfuse_request* request, const ringfuse_buffer* output, void* stream);

/* Call this once for each request. It does not cancel the collective. */
void ringfuse_release(ringfuse_request* request);

/* Returns once all members have called it. */
ringfuse_status ringfuse_barrier(ringfuse_engine* engine, int set);

/* For a rank that has run out of data: it adds zeros to the others' sums and averages until all have joined. */
ringfuse_status ringfuse_join(ringfuse_engine* engine, int* last_rank);

/* Groups. As in MPI and NCCL, all members call a group's collectives in the same order, and they have no names.
 * Different groups make progress side by side. Each call returns at once with a request, and works on the caller's
 * row-major buffers. A root, source or destination is a member's index. Counts are in elements, one for each member;
 * null stands for equal parts. Invalid arguments are refused on this rank alone. */

/* Only the members call this, and it does not wait for them. `ranks` lists them, in any order that they agree on.
 * Groups with the same list are matched in the order of opening. `name` is for messages. */
ringfuse_status ringfuse_group_open(ringfuse_engine* engine, const char* name, const int* ranks, int count,
                                    ringfuse_group** group);

/* Call this once for each group, before or after ringfuse_close. It does not wait, and requests in flight still end. */
void ringfuse_group_close(ringfuse_group* group);

/* The `count` inputs have one type and one device, and are reduced as one. `outputs` may be the inputs. */
ringfuse_status ringfuse_group_all_reduce(ringfuse_group* group, const ringfuse_call* call,
                                          const ringfuse_buffer* inputs, const ringfuse_buffer* outputs, int count,
                                          ringfuse_request** request);

/* In these two, the smaller buffer may be this member's part of the larger. */
ringfuse_status ringfuse_group_reduce_scatter(ringfuse_group* group, const ringfuse_call* call,
                                              const ringfuse_buffer* input, const ringfuse_buffer* output,
                                              const int64_t* counts, ringfuse_request** request);
ringfuse_status ringfuse_group_all_gather(ringfuse_group* group, const ringfuse_call* call,
                                          const ringfuse_buffer* input, const ringfuse_buffer* output,
                                          const int64_t* counts, ringfuse_request** request);

/* In the next three, `count` is 1 for a buffer that holds all members' blocks in order, or the number of members for a
 * buffer each, in which case counts are not read. Inputs and outputs must not overlap. Only the root needs the outputs
 * of a gather and the inputs of a scatter; the other members may pass null. */
ringfuse_status ringfuse_group_all_to_all(ringfuse_group* group, const ringfuse_call* call,
                                          const ringfuse_buffer* inputs, const ringfuse_buffer* outputs, int count,
                                          const int64_t* send_counts, const int64_t* receive_counts,
                                          ringfuse_request** request);
ringfuse_status ringfuse_group_gather(ringfuse_group* group, const ringfuse_call* call, const ringfuse_buffer* input,
                                      const ringfuse_buffer* outputs, int count, int root, ringfuse_request** request);
ringfuse_status ringfuse_group_scatter(ringfuse_group* group, const ringfuse_call* call, const ringfuse_buffer* inputs,
                                       const ringfuse_buffer* output, int count, int root, ringfuse_request** request);

ringfuse_status ringfuse_group_broadcast(ringfuse_group* group, const ringfuse_call* call,
                                         const ringfuse_buffer* buffer, int root, ringfuse_request** request);

/* Only the root needs the output, which may be its input. */
ringfuse_status ringfuse_group_reduce(ringfuse_group* group, const ringfuse_call* call, const ringfuse_buffer* input,
                                      const ringfuse_buffer* output, int root, ringfuse_request** request);

/* Ends once all members have called it, and their earlier collectives in the group have ended, on a GPU too. */
ringfuse_status ringfuse_group_barrier(ringfuse_group* group, const ringfuse_call* call, ringfuse_request** request);

enum { RINGFUSE_ANY_SOURCE = -1 };

/* A receive takes the first send from its source that has its tag, whatever the collectives between them. Both have the
 * same type, number of elements and kind of device. A send of up to 32 KiB on the host ends without its receive, so
 * only the receiver learns of a mismatch. */
ringfuse_status ringfuse_group_send(ringfuse_group* group, const ringfuse_call* call, const ringfuse_buffer* input,
                                    int destination, int tag, ringfuse_request** request);
ringfuse_status ringfuse_group_receive(ringfuse_group* group, const ringfuse_call* call, const ringfuse_buffer* output,
                                       int source, int tag, ringfuse_request** request);

/* After the wait for a receive: the member that sent it. Otherwise -1. */
int ringfuse_source(const ringfuse_request* request);

/* ringfuse_wait for a group's request. After `seconds`, it takes up to a second to find the ranks that are late, and
 * returns RINGFUSE_TIMED_OUT with their names in the message. */
ringfuse_status ringfuse_wait_for(ringfuse_request* request, void* stream, double seconds);

/* Steps. They give `ringfuse scale` and a trace the step-time breakdown, and do nothing otherwise. The engine sees the
 * waits of the thread that ends the steps, and counts them as communication. */

enum {
  RINGFUSE_INPUT = 0,
  RINGFUSE_FORWARD = 1,
  RINGFUSE_BACKWARD = 2,
  RINGFUSE_COMMUNICATION = 3, /* A wait for all collectives in flight, which the program makes by other means. */
  RINGFUSE_OPTIMIZER = 4,
  RINGFUSE_CHECKPOINT = 5,
  RINGFUSE_OTHER = 6
};

/* Whether `ringfuse scale` has started this process. */
int ringfuse_is_in_study(const ringfuse_engine* engine);

/* Ends a step in which this rank took `samples`, and starts the next in `next_phase`. `stream` is the one that computes
 * on GPU number `gpu`, which is -1 for the host. All ranks must take the same number of steps. `next_step`, if it
 * is not null, gets one of RINGFUSE_STEP_*.
 * In a study, this ends the job one step after the last measured one. */
ringfuse_status ringfuse_end_step(ringfuse_engine* engine, int64_t samples, int next_phase, int gpu, void* stream,
                                  int* next_step);
ringfuse_status ringfuse_enter_phase(ringfuse_engine* engine, int phase);

/* What the step that has begun is for. A study needs the phases of only some short steps, and a caller may leave
 * ringfuse_enter_phase out in the others. In a spare step the program may be slow, as to count its FLOPs. */
enum {
  RINGFUSE_STEP_COUNTED = 0,
  RINGFUSE_STEP_TIMED = 1,
  RINGFUSE_STEP_LAST_WARMUP = 2,
  RINGFUSE_STEP_SPARE_WARMUP = 3,
  RINGFUSE_STEP_SPARE_AT_END = 4
};

/* For a study's report. Set `size` to the struct's sizeof. In every other field, zero means unknown. */
typedef struct {
  size_t size;
  const char* model;
  const char* libraries;
  const char* precision;
  int64_t parameters;
  double flops_per_sample; /* This and the next two are this rank's. A step without samples counts as one. */
  int64_t peak_gpu_bytes;
  int threads;
} ringfuse_job;

/* The latest call counts. */
ringfuse_status ringfuse_describe_job(ringfuse_engine* engine, const ringfuse_job* job);

/* Gradient buckets */

/* Set `size` to the struct's sizeof. In every other field, zero selects the default. */
typedef struct {
  size_t size;
  /* A bucket is closed once it has this many bytes. By default a tenth of all tensors' bytes, from 128 KiB to 16 MiB.
   * Negative for a bucket for each tensor. */
  int64_t bucket_bytes;
  /* The first bucket is closed at this size if that is smaller, so that communication starts early: 256 KiB. */
  int64_t first_bucket_bytes;
} ringfuse_bucket_options;

/* Groups gradients into buckets, by the rule that `ringfuse train` uses. `tensor_bytes` has the sizes of `count`
 * tensors, in the order in which backward finishes them. Writes each tensor's bucket, counted from 0, to `buckets`.
 * Tensors fill the buckets in order, and none is split. It needs no engine, and `options` may be null. */
ringfuse_status ringfuse_plan_buckets(const ringfuse_bucket_options* options, const int64_t* tensor_bytes, int count,
                                      int* buckets);

/* Defined if <dlpack/dlpack.h> is included first. An unsupported type or device is refused when the buffer is used. */
#ifdef DLPACK_DLPACK_H_
static inline ringfuse_buffer ringfuse_from_dlpack(const DLTensor* tensor) {
  /* By DLPack's type code, for 8, 16, 32 and 64 bits. */
  static const int32_t types[7][4] = {{RINGFUSE_INT8, RINGFUSE_INT16, RINGFUSE_INT32, RINGFUSE_INT64},
                                      {RINGFUSE_UINT8, 0, 0, 0},
                                      {0, RINGFUSE_FP16, RINGFUSE_FP32, RINGFUSE_FP64},
                                      {0, 0, 0, 0},
                                      {0, RINGFUSE_BF16, 0, 0},
                                      {0, 0, 0, 0},
                                      {RINGFUSE_BOOL, 0, 0, 0}};
  ringfuse_buffer buffer = {tensor->data, tensor->shape, tensor->strides, tensor->ndim, 0, -2};
  if (tensor->byte_offset != 0) buffer.data = (char*)tensor->data + tensor->byte_offset;
  for (int width = 0; width < 4 && tensor->dtype.code < 7 && tensor->dtype.lanes == 1; ++width) {
    if (tensor->dtype.bits == 8 << width) buffer.type = types[tensor->dtype.code][width];
  }
  if (tensor->device.device_type == kDLCPU || tensor->device.device_type == kDLCUDAHost) buffer.gpu = -1;
  if (tensor->device.device_type == kDLCUDA) buffer.gpu = tensor->device.device_id;
  return buffer;
}
#endif

/* NOLINTEND(modernize-use-using, readability-identifier-naming) */

#ifdef __cplusplus
}
#endif
#endif
