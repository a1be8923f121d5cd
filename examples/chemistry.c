/* A simulation in C that learns to replace its chemistry solver, cell by cell.
 *
 *     mpirun -np 4 chemistry [FLAGS, such as --amp bf16 or --out FOLDER]
 *
 * Fuel burns in cells that the ranks share unevenly. From a cell's temperature and fuel, an MLP learns how much of the
 * fuel burns in a time step, for which the solver takes many small ones. */

#include <math.h>
#include <mpi.h>
#include <stdio.h>

#include <ringfuse/launch/trainer.h>

enum { CELLS = 50, STEPS = 60 };

typedef struct {
  double temperature; /* In kelvin. */
  double fuel;        /* From 0 to 1. */
} cell;

static void check(ringfuse_status status) {
  if (status == RINGFUSE_OK) return;
  fprintf(stderr, "chemistry: %s\n", ringfuse_trainer_error());
  MPI_Abort(MPI_COMM_WORLD, 1);
}

/* Stands for the flow, which brings each cell another mixture in each step. */
static cell mixture(int step, int index) {
  const double number = step * CELLS + index;
  return (cell){800 + 600 * fmod(0.7548776662 * number, 1), fmod(0.5698402910 * number, 1)};
}

static double burnt_fuel(cell state) {
  const double before = state.fuel;
  for (int substep = 0; substep < 100; ++substep) {
    const double burnt = 0.5 * state.fuel * exp(-5000 / state.temperature);
    state.fuel -= burnt;
    state.temperature += 300 * burnt;
  }
  return before - state.fuel;
}

static ringfuse_buffer doubles(void* data, const int64_t* shape, int dimensions) {
  return (ringfuse_buffer){.data = data, .shape = shape, .dimensions = dimensions, .type = RINGFUSE_FP64, .gpu = -1};
}

int main(int argc, char** argv) {
  int granted = 0;
  int rank = 0;
  int size = 0;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &granted);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  const int first = rank * CELLS / size;
  const int count = (rank + 1) * CELLS / size - first;

  /* With the usual size of each variable, the model sees values near 1 and the program keeps its own units. */
  const ringfuse_trainer_options options = {
      .size = sizeof options,
      .input_shape = (const int64_t[]){2},
      .input_dimensions = 1,
      .output_shape = (const int64_t[]){1},
      .output_dimensions = 1,
      .flags = "--model mlp --mean 1100,0.5 --std 170,0.3 --target-mean 0.2 --target-std 0.2 --steps 60",
      .arguments = (const char* const*)argv + 1,
      .argument_count = argc - 1};
  ringfuse_trainer* trainer = NULL;
  check(ringfuse_trainer_create(MPI_Comm_c2f(MPI_COMM_WORLD), &options, &trainer));

  cell cells[CELLS];
  double burnt[CELLS];
  const int64_t shape[2] = {count, 2};
  const ringfuse_buffer inputs = doubles(cells, shape, 2);
  const ringfuse_buffer targets = doubles(burnt, shape, 1);
  /* With --out, training resumes from its newest checkpoint. */
  for (int step = (int)ringfuse_trainer_steps(trainer); step < STEPS; ++step) {
    for (int own = 0; own < count; ++own) {
      cells[own] = mixture(step, first + own);
      burnt[own] = burnt_fuel(cells[own]);
    }
    check(ringfuse_trainer_step(trainer, &inputs, &targets));
    if ((step + 1) % 20 != 0) continue;
    ringfuse_step_result result = {.size = sizeof result};
    check(ringfuse_trainer_result(trainer, &result));
    if (rank == 0) printf("step %d: loss %g\n", step + 1, result.loss);
  }

  cell probe = {1200, 0.6};
  double predicted = 0;
  const ringfuse_buffer question = doubles(&probe, options.input_shape, 1);
  const ringfuse_buffer answer = doubles(&predicted, options.output_shape, 1);
  check(ringfuse_trainer_predict(trainer, &question, &answer));
  if (rank == 0) printf("at 1200 K, the solver burns %.5f and the model %.5f\n", burnt_fuel(probe), predicted);

  check(ringfuse_trainer_finish(trainer));
  ringfuse_trainer_destroy(trainer);
  MPI_Finalize();
  return 0;
}
