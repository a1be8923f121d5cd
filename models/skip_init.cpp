#include <utility>

#include <ringfuse/models/skip_init.hpp>

namespace ringfuse::models {
namespace {

thread_local const SkipInit* active_skip = nullptr;

}  // namespace

SkipInit::SkipInit(DType matrix_type) : matrix_type_(matrix_type), outer_(std::exchange(active_skip, this)) {}
SkipInit::~SkipInit() { active_skip = outer_; }

const SkipInit* SkipInit::active() { return active_skip; }

}  // namespace ringfuse::models
