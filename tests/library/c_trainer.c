/* Uses the Trainer's C interface. test_c_trainer.py checks what it prints and saves.
 * Usage: c_trainer train FOLDER | c_trainer infer FEATURES TARGETS FLAGS... */

#include <math.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <ringfuse/launch/trainer.h>

enum { MOST = 11, HEIGHT = 2, WIDTH = 3 };

/* As in surrogate.py. */
static double value_of(int sample, int stride, int place) {
  return ((sample + 1) * (stride + 4 * place) % 31 - 15) / 16.0;
}

static void say(ringfuse_status status) {
  if (status == RINGFUSE_OK) return;
  printf("%s: %s\n", status == RINGFUSE_REFUSED ? "refused" : "failed", ringfuse_trainer_error());
  fflush(stdout);
}

static ringfuse_buffer host(void* data, int type, const int64_t* shape, int dimensions) {
  return (ringfuse_buffer){.data = data, .shape = shape, .dimensions = dimensions, .type = type, .gpu = -1};
}

static void save(ringfuse_trainer* trainer, const char* folder, const char* name) {
  char path[4096];
  snprintf(path, sizeof path, "%s/%s.safetensors", folder, name);
  say(ringfuse_trainer_save(trainer, path));
}

/* Each mistake is the last rank's alone. */
static void make_mistakes(ringfuse_trainer* trainer, int errs, ringfuse_buffer inputs, ringfuse_buffer targets) {
  ringfuse_buffer spoilt[5] = {inputs, inputs, inputs, inputs, inputs};
  spoilt[0].data = NULL;
  spoilt[1].type = RINGFUSE_INT32;
  spoilt[2].gpu = 0;
  spoilt[3].shape = (const int64_t[]){inputs.shape[0], HEIGHT, WIDTH, 2};
  spoilt[4].shape = (const int64_t[]){1, 2, HEIGHT, WIDTH};
  for (int each = 0; each < 5; ++each) say(ringfuse_trainer_step(trainer, errs ? &spoilt[each] : &inputs, &targets));
  say(ringfuse_trainer_step(trainer, &inputs, errs ? NULL : &targets));
  say(ringfuse_trainer_save(trainer, errs ? NULL : "/nowhere"));
  ringfuse_step_result result = {.size = errs ? 0 : sizeof result};
  say(ringfuse_trainer_result(trainer, &result));

  float* value = (float*)inputs.data + inputs.strides[0] + inputs.strides[1] + 2;
  const float kept = *value;
  if (errs) *value = INFINITY;
  say(ringfuse_trainer_step(trainer, &inputs, &targets));
  *value = kept;
}

/* Inputs are the inside of float[sample][variable][y][x] with a halo, and the two targets are doubles. */
static void train(const char* folder, int rank, int size) {
  const int errs = rank == size - 1;
  const int world = MPI_Comm_c2f(MPI_COMM_WORLD);
  const ringfuse_trainer_options options = {
      .size = sizeof options,
      .input_shape = (const int64_t[]){2, HEIGHT, WIDTH},
      .input_dimensions = 3,
      .output_shape = (const int64_t[]){2},
      .output_dimensions = 1,
      .channels = RINGFUSE_CHANNELS_FIRST,
      .program_takes_lock = 1,
      .flags =
          "--model mlp --device cpu --amp fp32 --optimizer 'sgd' --lr 0.001 --weight-decay 0 --mean \"280, 0\" --std "
          "16,1",
      .arguments = (const char*[]){"--target-mean", "1e9,0", "--target-std", "1,4"},
      .argument_count = 4};
  ringfuse_trainer* trainer = NULL;
  ringfuse_trainer_options spoilt[3] = {options, options, options};
  spoilt[0].channels = 0;
  spoilt[1].flags = "--model 'mlp";
  spoilt[2].classes = 2;
  for (int each = 0; each < 3; ++each) say(ringfuse_trainer_create(world, errs ? &spoilt[each] : &options, &trainer));
  say(ringfuse_trainer_create(world, errs ? NULL : &options, &trainer));
  say(ringfuse_trainer_checkpoint(trainer));
  say(ringfuse_trainer_create(world, &options, &trainer));
  save(trainer, folder, "first");

  float fields[MOST][2][HEIGHT + 2][WIDTH + 2];
  double targets[MOST][2];
  const int64_t strides[4] = {sizeof fields[0] / 4, sizeof fields[0][0] / 4, WIDTH + 2, 1};
  memset(fields, 0xFF, sizeof fields); /* NaN */
  say(ringfuse_trainer_lock_mpi(trainer));
  say(ringfuse_trainer_lock_mpi(trainer));
  for (int step = 1; step <= 5; ++step) {
    /* In even steps the last rank has all samples. In step 3, all targets are missing. */
    const int all = 5 * step % MOST;
    const int first = step % 2 != 0 ? rank * all / size : 0;
    const int count = step % 2 != 0 ? (rank + 1) * all / size - first : errs * all;
    for (int own = 0; own < count; ++own) {
      const int sample = 10 * step + first + own;
      for (int place = 0; place < HEIGHT * WIDTH; ++place) {
        fields[own][0][1 + place / WIDTH][1 + place % WIDTH] = (float)(280 + 16 * value_of(sample, 3, place));
        fields[own][1][1 + place / WIDTH][1 + place % WIDTH] = (float)value_of(sample, 3, HEIGHT * WIDTH + place);
      }
      targets[own][0] = step == 3 || sample % 3 == 0 ? NAN : 1e9 + value_of(sample, 5, 0);
      targets[own][1] = step == 3 ? NAN : 4 * value_of(sample, 5, 1);
    }
    ringfuse_buffer inputs = host(&fields[0][0][1][1], RINGFUSE_FP32, (const int64_t[]){count, 2, HEIGHT, WIDTH}, 4);
    inputs.strides = strides;
    const ringfuse_buffer wanted = host(targets, RINGFUSE_FP64, (const int64_t[]){count, 2}, 2);
    if (step == 2) make_mistakes(trainer, errs, inputs, wanted);
    say(ringfuse_trainer_step(trainer, &inputs, &wanted));
    MPI_Barrier(MPI_COMM_WORLD);
    if (step < 5) continue;
    say(ringfuse_trainer_predict(trainer, &inputs, &wanted));
    for (int own = 0; own < count; ++own)
      printf("predicted %d %.17g %.17g\n", 50 + first + own, targets[own][0], targets[own][1]);
  }
  say(ringfuse_trainer_unlock_mpi(trainer));

  save(trainer, folder, "last");
  ringfuse_step_result result = {.size = offsetof(ringfuse_step_result, gradient_norm), .gradient_norm = -1};
  say(ringfuse_trainer_result(trainer, &result));
  printf("result %d %d %g %.9g\n", (int)ringfuse_trainer_steps(trainer), (int)result.step, result.gradient_norm,
         result.loss);
  say(ringfuse_trainer_finish(trainer));
  say(ringfuse_trainer_finish(trainer));
  ringfuse_trainer_destroy(trainer);
  ringfuse_trainer_destroy(NULL);
}

/* For each of the flags, prints the prediction for the features 100, 200 and so on. */
static void infer(int64_t features, int64_t targets, char** flags) {
  double row[8];
  double outputs[8];
  for (int place = 0; place < 8; ++place) row[place] = 100 * (place + 1);
  for (; *flags != NULL; ++flags) {
    const ringfuse_trainer_options options = {.size = sizeof options,
                                              .input_shape = &features,
                                              .input_dimensions = 1,
                                              .output_shape = &targets,
                                              .output_dimensions = 1,
                                              .flags = *flags};
    ringfuse_trainer* trainer = NULL;
    say(ringfuse_trainer_create(MPI_Comm_c2f(MPI_COMM_WORLD), &options, &trainer));
    if (trainer == NULL) continue;
    const ringfuse_buffer question = host(row, RINGFUSE_FP64, &features, 1);
    const ringfuse_buffer answer = host(outputs, RINGFUSE_FP64, &targets, 1);
    say(ringfuse_trainer_predict(trainer, &question, &answer));
    for (int place = 0; place < targets; ++place) printf("%.17g%c", outputs[place], place + 1 < targets ? ' ' : '\n');
    save(trainer, getenv("FOLDER"), "again");
    say(ringfuse_trainer_finish(trainer));
    ringfuse_trainer_destroy(trainer);
  }
}

int main(int argc, char** argv) {
  const int trains = strcmp(argv[1], "train") == 0;
  int granted = 0;
  int rank = 0;
  int size = 0;
  MPI_Init_thread(&argc, &argv, trains ? MPI_THREAD_SERIALIZED : MPI_THREAD_MULTIPLE, &granted);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  setvbuf(stdout, NULL, _IOLBF, 0);
  if (trains) {
    train(argv[2], rank, size);
  } else {
    infer(strtol(argv[2], NULL, 10), strtol(argv[3], NULL, 10), argv + 4);
  }
  MPI_Finalize();
  return 0;
}
