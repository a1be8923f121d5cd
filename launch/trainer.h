/* The C interface to ringfuse's Trainer: trains or runs a built-in model inside a program that has its own loop, data
 * and communicator. Each rank brings the samples that it has, and the step is that of one process with all of them.
 *
 * It is stable: functions and constants are only ever added, and a struct with a `size` only grows at its end.
 * All ranks call the functions marked "Collective" in the same order, each rank from one thread. A mistake in one
 * rank's arguments gives all of them RINGFUSE_REFUSED, and they may go on. After RINGFUSE_FAILED, call MPI_Abort. */
#ifndef RINGFUSE_LAUNCH_TRAINER_H
#define RINGFUSE_LAUNCH_TRAINER_H

#include <ringfuse/comm/ringfuse.h>

#ifdef __cplusplus
extern "C" {
#endif

/* NOLINTBEGIN(modernize-use-using, readability-identifier-naming): this is C. */

typedef struct ringfuse_trainer ringfuse_trainer;

/* The message of this thread's last failure in a function of this header. It names the cause and the remedy. */
const char* ringfuse_trainer_error(void);

/* Which dimension of a sample's shape, as the program writes it, has the variables. NONE: there is one variable. */
enum { RINGFUSE_CHANNELS_FIRST = 1, RINGFUSE_CHANNELS_LAST = 2, RINGFUSE_CHANNELS_NONE = 3 };

/* Set `size` to the struct's sizeof. In every other field, zero selects the default. */
typedef struct {
  size_t size;
  const int64_t* input_shape;  /* Of one sample. With one dimension it is features; with more, an image or a field. */
  const int64_t* output_shape; /* For regression: the shape of a sample's targets, likewise. */
  int32_t input_dimensions;
  int32_t output_dimensions;
  int64_t classes;    /* For classification, in place of `output_shape`. */
  int32_t channels;   /* One of RINGFUSE_CHANNELS_*. It is required if a shape has several dimensions. */
  int32_t is_fortran; /* In shapes and buffers the first index is fastest and the sample last. Labels count from 1. */

  /* The trainer calls MPI on threads of its own, so MPI must run with MPI_THREAD_MULTIPLE. MPI_THREAD_SERIALIZED is
   * enough for a program that holds ringfuse_trainer_lock_mpi during its own calls, and says so here. */
  int32_t program_takes_lock;

  /* The flags of `ringfuse train` for the model, optimizer, precision, gradients, device, transport and --out: in one
   * text, as in "--model mlp --out 'my run'", and then word by word, as in main's arguments. */
  int32_t argument_count;
  const char* flags;
  const char* const* arguments;
} ringfuse_trainer_options;

/* Collective. `communicator` is from MPI_Comm_c2f; it stays the program's, and carries nothing of ours. With --out,
 * the trainer saves checkpoints and logs there, and resumes from the newest checkpoint. */
ringfuse_status ringfuse_trainer_create(int communicator, const ringfuse_trainer_options* options,
                                        ringfuse_trainer** trainer);

/* Buffers are on the host, and free again on return. Their shape is [samples, the shape of one...]; a single sample
 * needs no dimension of its own, and neither does a single value for each sample. Their strides may leave gaps, as for
 * halo cells. Inputs, targets and outputs are RINGFUSE_FP32 or FP64, and labels RINGFUSE_INT32 or INT64. */

/* Collective. `targets` has the targets, of which NaN is missing, or a label for each sample. A rank may have no
 * samples; if no rank has a target or a label, nothing happens. It does not wait for a GPU to end the step. */
ringfuse_status ringfuse_trainer_step(ringfuse_trainer* trainer, const ringfuse_buffer* inputs,
                                      const ringfuse_buffer* targets);

/* The steps taken so far, which after resuming starts at the checkpoint's step. A call that was refused, or had
 * nothing to train on, does not count. -1 if the trainer is null or finished. */
int64_t ringfuse_trainer_steps(ringfuse_trainer* trainer);

/* The latest step, the same on all ranks. Set `size` to the struct's sizeof. */
typedef struct {
  size_t size;
  int64_t step;          /* From 1; 0 before the first. */
  int64_t skipped_steps; /* So far, on overflow. */
  double loss;           /* The mean over all ranks' samples, or over their known targets after scaling. */
  double gradient_norm;  /* NaN from a resumption until the next step. */
  double loss_scale;
} ringfuse_step_result;

/* Collective. Waits for the latest step, and gives all ranks the same running statistics of batch norm. */
ringfuse_status ringfuse_trainer_result(ringfuse_trainer* trainer, ringfuse_step_result* result);

/* On this rank alone. Writes each sample's targets in their own units, or its logit for each class. It is
 * refused, and writes nothing, if one of them is not finite. */
ringfuse_status ringfuse_trainer_predict(ringfuse_trainer* trainer, const ringfuse_buffer* inputs,
                                         const ringfuse_buffer* outputs);

/* Collective. Writes the weights to rank 0's path, for --init, `ringfuse predict` and PyTorch. */
ringfuse_status ringfuse_trainer_save(ringfuse_trainer* trainer, const char* path);

/* Collective; needs --out. Saves a checkpoint of the latest step, and returns once it is on disk. */
ringfuse_status ringfuse_trainer_checkpoint(ringfuse_trainer* trainer);

/* Keeps the trainer's threads out of MPI, so the rank sends no heartbeat meanwhile. If the holder calls another
 * function of the trainer, that releases the lock, and takes it again before it returns. */
ringfuse_status ringfuse_trainer_lock_mpi(ringfuse_trainer* trainer);
ringfuse_status ringfuse_trainer_unlock_mpi(ringfuse_trainer* trainer);

/* Collective, before MPI_Finalize. With --out it saves a last checkpoint and model.safetensors. If that is refused,
 * here or in ringfuse_trainer_checkpoint, the next call finishes without them. */
ringfuse_status ringfuse_trainer_finish(ringfuse_trainer* trainer);

/* Frees the trainer, which may be null. It does not wait for the other ranks, so finish first unless the job fails. */
void ringfuse_trainer_destroy(ringfuse_trainer* trainer);

/* NOLINTEND(modernize-use-using, readability-identifier-naming) */

#ifdef __cplusplus
}
#endif
#endif
