// Feeds a Trainer with shares that are uneven or empty, and with mistakes in between.
// Usage: fed_program targets|labels|unet multiple|locked|serialized FOLDER [FLAGS]

#include <cmath>
#include <iostream>

#include <mpi.h>

#include <ringfuse/launch/trainer.hpp>

#include "line.hpp"

namespace {

namespace rf = ringfuse;

struct Share {
  std::vector<float> inputs;
  std::vector<float> targets;
  std::vector<std::int32_t> labels;
};

/// Step s has the samples from 10 s on, 5 s mod 11 of them. In even steps the last rank has them all.
Share share_of(int step, int rank, int size) {
  const rf::Range all{10L * step, 5L * step % 11};
  const rf::Range own = step % 2 != 0 ? rf::even_part(all, size, rank) : rank == size - 1 ? all : rf::Range{};
  Share share{std::vector<float>(3 * own.size), std::vector<float>(2 * own.size), {}};
  for (std::int64_t i = 0; i < own.size; ++i) {
    rf::testing::fill_sample(own.begin + i, 3, std::span(share.inputs).subspan(3 * i, 3));
    rf::testing::fill_sample(own.begin + i, 5, std::span(share.targets).subspan(2 * i, 2));
    share.labels.push_back(static_cast<std::int32_t>((own.begin + i) % 2));
  }
  return share;
}

void say(const std::string& line) { std::cout << line + '\n' << std::flush; }

void expect_refusal(const std::function<void()>& work) {
  try {
    work();
  } catch (const rf::InputError& error) {
    say(std::string("refused: ") + error.what());
  }
}

void train(const std::vector<std::string>& words, int rank, int size) {
  const bool classifies = words[0] == "labels";
  const rf::OwnModel line{"line", rf::models::build<rf::testing::Line>, {.learning_rate = 0.1}};
  rf::Trainer trainer({MPI_Comm_c2f(MPI_COMM_WORLD), words[1] == "locked"}, line,
                      {.input = {3}, .classes = classifies ? 2 : 0, .targets = classifies ? 0 : 2},
                      {words.begin() + 3, words.end()});
  const auto feed = [&](const Share& share) {
    classifies ? trainer.step(share.inputs, share.labels) : trainer.step(share.inputs, share.targets);
  };
  trainer.save(words[2] + "/first.safetensors");
  for (int step = 1; step <= 12; ++step) {
    Share spoilt = share_of(2, rank, size);
    if (step == 3 && rank == size - 1) spoilt.inputs[4] = NAN;
    if (step == 4 && rank == size - 1) spoilt.inputs.pop_back();
    if (step == 3 || step == 4) expect_refusal([&] { feed(spoilt); });
    feed(share_of(step, rank, size));
    const auto lock = words[1] == "locked" ? trainer.lock_mpi() : std::unique_lock<std::timed_mutex>();
    MPI_Barrier(MPI_COMM_WORLD);
  }
  expect_refusal([&] { trainer.save(words[2] + "/first.safetensors/within"); });
  trainer.save(words[2] + "/last.safetensors");
  const rf::StepResult result = trainer.result();
  const std::vector<float> outputs = trainer.predict(std::vector<float>{0, 1, 0});
  say("result " + std::to_string(result.step) + ' ' + std::to_string(result.loss) + ' ' + std::to_string(outputs[1]));
  trainer.finish();
}

/// A built-in model on doubles: 5 x 3 fields with two channels, of which the first is the target.
void train_unet(const std::vector<std::string>& words, int rank, int size) {
  rf::Trainer trainer({MPI_Comm_c2f(MPI_COMM_WORLD)}, {.input = {5, 3, 2}, .targets = 15, .output = {5, 3, 1}},
                      {words.begin() + 3, words.end()});
  for (int step = 1; step <= 3; ++step) {
    const rf::Range own = rf::even_part({10L * step, step}, size, rank);
    std::vector<float> values(30 * own.size);
    for (std::int64_t i = 0; i < own.size; ++i)
      rf::testing::fill_sample(own.begin + i, 3, std::span(values).subspan(30 * i, 30));
    const std::vector<double> inputs(values.begin(), values.end());
    std::vector<double> targets;
    for (std::size_t at = 0; at < inputs.size(); at += 2) targets.push_back(inputs[at] > 0.5 ? NAN : inputs[at]);
    trainer.step(inputs, targets);
  }
  std::string line = "result " + std::to_string(trainer.result().loss);
  for (const double value : trainer.predict(std::vector<double>(30, 0.25))) line += ' ' + std::to_string(value);
  say(line);
  trainer.finish();
}

}  // namespace

int main(int argc, char** argv) {
  const std::vector<std::string> words(argv + 1, argv + argc);
  int granted = 0;
  int rank = 0;
  int size = 0;
  MPI_Init_thread(&argc, &argv, words.at(1) == "multiple" ? MPI_THREAD_MULTIPLE : MPI_THREAD_SERIALIZED, &granted);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  expect_refusal([&] { (words[0] == "unet" ? train_unet : train)(words, rank, size); });
  MPI_Finalize();
}
