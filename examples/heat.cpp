// A simulation that trains as it runs, on the data that each rank holds and over a communicator of its own.
//
//     mpirun -np 4 heat [FLAGS, such as --amp bf16 or --out FOLDER]
//
// Heat spreads round a ring of cells that the ranks share unevenly. A model learns a cell's next temperature from its
// own and its neighbours'. From three ranks on, the last one stays out, as an I/O server would.

#include <algorithm>
#include <exception>
#include <iostream>
#include <vector>

#include <mpi.h>

#include <ringfuse/launch/trainer.hpp>
#include <ringfuse/models/layers/linear.hpp>

namespace {

namespace rf = ringfuse;

constexpr std::int64_t cells = 1001;
constexpr float diffusivity = 0.2F;

class Stencil final : public rf::models::Model {
 public:
  Stencil(rf::models::Initializer& init, const rf::models::Blueprint& plan)
      : weights_(add_layer<rf::models::Linear>("weights", init, plan.inputs(), plan.outputs())) {}

  rf::Variable forward(const rf::Tensor& input, rf::models::Pass /*pass*/) override {
    return weights_.forward(rf::Variable(input));
  }

 private:
  rf::models::Linear& weights_;
};

/// This rank's cells, with a halo cell from each neighbour at the ends.
class Ring {
 public:
  explicit Ring(MPI_Comm communicator) : communicator_(communicator) {
    MPI_Comm_rank(communicator, &rank_);
    MPI_Comm_size(communicator, &size_);
    own_ = rf::even_part({0, cells}, size_, rank_);
    heat_.resize(own_.size + 2);
  }

  int rank() const { return rank_; }

  /// Adds random heat, and lets it spread for one step. For each cell it gives three temperatures before the step,
  /// which are the input, and one after it, which is the target.
  void advance(int step, std::vector<float>& before, std::vector<float>& after) {
    for (std::int64_t cell = 0; cell < own_.size; ++cell)
      heat_[cell + 1] = 0.5F * heat_[cell + 1] + 2 * rf::Random(step).uniform(own_.begin + cell) - 1;
    exchange_halo(heat_[1], -1, heat_.back());
    exchange_halo(heat_[own_.size], 1, heat_.front());
    before.clear();
    after.clear();
    for (auto left = heat_.begin(); left + 2 != heat_.end(); ++left) {
      before.insert(before.end(), left, left + 3);
      after.push_back(left[1] + diffusivity * (left[0] - 2 * left[1] + left[2]));
    }
    std::ranges::copy(after, heat_.begin() + 1);
  }

 private:
  void exchange_halo(float value, int direction, float& received) const {
    MPI_Sendrecv(&value, 1, MPI_FLOAT, (rank_ + size_ + direction) % size_, 0, &received, 1, MPI_FLOAT,
                 (rank_ + size_ - direction) % size_, 0, communicator_, MPI_STATUS_IGNORE);
  }

  MPI_Comm communicator_;
  int rank_ = 0;
  int size_ = 1;
  rf::Range own_;
  std::vector<float> heat_;
};

void simulate(MPI_Comm communicator, const std::vector<std::string>& flags) {
  Ring ring(communicator);
  const rf::OwnModel stencil{.name = "stencil", .build = rf::models::build<Stencil>, .recipe = {.learning_rate = 0.1}};
  rf::Trainer trainer({MPI_Comm_c2f(communicator)}, stencil, {.input = {3}, .targets = 1}, flags);

  std::vector<float> before;
  std::vector<float> after;
  for (int step = 1; step <= 200; ++step) {
    ring.advance(step, before, after);
    if (step <= trainer.steps()) continue;  // With --out, training resumes from its newest checkpoint.
    trainer.step(before, after);
    if (step % 50 != 0) continue;
    const float loss = trainer.result().loss;
    if (ring.rank() == 0) std::cout << "step " << step << ": loss " << loss << '\n';
  }

  const std::vector<float> learnt = trainer.predict(std::vector<float>{1, 0, 0, 0, 1, 0, 0, 0, 1});
  if (ring.rank() == 0) std::cout << "stencil " << learnt[0] << ' ' << learnt[1] << ' ' << learnt[2] << '\n';
  trainer.finish();
}

}  // namespace

int main(int argc, char** argv) {
  int granted = 0;
  int rank = 0;
  int size = 0;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &granted);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  const bool simulates = size < 3 || rank < size - 1;
  MPI_Comm own = MPI_COMM_NULL;
  MPI_Comm_split(MPI_COMM_WORLD, simulates ? 0 : 1, rank, &own);
  try {
    if (simulates) simulate(own, {argv + 1, argv + argc});
  } catch (const std::exception& error) {
    std::cerr << "heat: " << error.what() << '\n';
    MPI_Abort(MPI_COMM_WORLD, 1);
  }
  MPI_Comm_free(&own);
  MPI_Finalize();
}
