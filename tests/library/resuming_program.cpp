// Trains with a Trainer up to step LAST, from wherever its --out has got to, and saves the weights to WEIGHTS.
// Usage: resuming_program WEIGHTS LAST finish|checkpoint|die|wander|smaller|drift [FLAGS]
// With `checkpoint` and `die` it ends without calling finish, as a job that is killed does. With `wander` it
// changes its working folder after making the trainer, and with `smaller` its model has lost layers. With `drift` its
// targets grow with each step, and it calls finish.

#include <cstdlib>
#include <filesystem>
#include <iostream>

#include <mpi.h>

#include <ringfuse/core/ops/elementwise.hpp>
#include <ringfuse/launch/trainer.hpp>
#include <ringfuse/models/layers/norm.hpp>

#include "line.hpp"

namespace {

namespace rf = ringfuse;

/// Has every kind of state that a checkpoint must restore: weights, running statistics and dropout's random numbers.
class Net final : public rf::models::Model {
 public:
  Net(rf::models::Initializer& init, const rf::models::Blueprint& plan)
      : hidden_(add_layer<rf::models::Linear>("hidden", init, plan.inputs(), 8)),
        norm_(add_layer<rf::models::BatchNorm>("norm", init, 8)),
        last_(add_layer<rf::models::Linear>("last", init, 8, plan.outputs())) {}

  rf::Variable forward(const rf::Tensor& input, rf::models::Pass pass) override {
    const rf::Variable hidden = norm_.forward(hidden_.forward(rf::Variable(input)), pass, rf::ops::Activation::relu);
    return last_.forward(rf::ops::dropout(hidden, pass.dropout(0.25F)));
  }

 private:
  rf::models::Linear& hidden_;
  rf::models::BatchNorm& norm_;
  rf::models::Linear& last_;
};

class Smaller final : public rf::models::Model {
 public:
  Smaller(rf::models::Initializer& init, const rf::models::Blueprint& plan)
      : hidden_(add_layer<rf::models::Linear>("hidden", init, plan.inputs(), 8)),
        last_(add_layer<rf::models::Linear>("last", init, 8, plan.outputs())) {}

  rf::Variable forward(const rf::Tensor& input, rf::models::Pass /*pass*/) override {
    return last_.forward(hidden_.forward(rf::Variable(input)));
  }

 private:
  rf::models::Linear& hidden_;
  rf::models::Linear& last_;
};

void say(const std::string& line) { std::cout << line + '\n' << std::flush; }

void feed(rf::Trainer& trainer, int rank, int size, float target_scale) {
  const rf::Range own = rf::even_part({100 * trainer.steps(), 17}, size, rank);
  std::vector<float> inputs(3 * own.size);
  std::vector<float> targets(2 * own.size);
  for (std::int64_t i = 0; i < own.size; ++i) {
    rf::testing::fill_sample(own.begin + i, 3, std::span(inputs).subspan(3 * i, 3));
    rf::testing::fill_sample(own.begin + i, 5, std::span(targets).subspan(2 * i, 2));
  }
  for (float& target : targets) target *= target_scale;
  trainer.step(inputs, targets);
}

void train(const std::vector<std::string>& words, int rank, int size) {
  const rf::OwnModel net{
      "net", words[2] == "smaller" ? rf::models::build<Smaller> : rf::models::build<Net>, {.learning_rate = 0.01}};
  rf::Trainer trainer({MPI_Comm_c2f(MPI_COMM_WORLD)}, net, {.input = {3}, .targets = 2},
                      {words.begin() + 3, words.end()});
  say("starts after " + std::to_string(trainer.steps()) + ' ' + std::to_string(trainer.result().step));
  if (words[2] == "wander") std::filesystem::current_path("elsewhere");
  while (trainer.steps() < std::stoll(words[1])) {
    feed(trainer, rank, size, words[2] == "drift" ? static_cast<float>(1 + trainer.steps()) : 1);
    if (trainer.steps() % 3 == 0) trainer.result();
  }
  trainer.save(words[0]);
  try {
    if (words[2] == "checkpoint") trainer.checkpoint();
    if (words[2] == "finish" || words[2] == "wander" || words[2] == "drift") return trainer.finish();
  } catch (const rf::InputError& error) {
    say(std::string("not saved: ") + error.what());
    return trainer.finish();
  }
  MPI_Barrier(MPI_COMM_WORLD);
  std::_Exit(9);
}

}  // namespace

int main(int argc, char** argv) {
  int granted = 0;
  int rank = 0;
  int size = 0;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &granted);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  try {
    train({argv + 1, argv + argc}, rank, size);
  } catch (const rf::InputError& error) {
    say(std::string("refused: ") + error.what());
  }
  MPI_Finalize();
}
