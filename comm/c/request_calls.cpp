#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include <ringfuse/comm/c/boundary.hpp>
#include <ringfuse/comm/c/buffers.hpp>
#include <ringfuse/comm/engine/collectives.hpp>

// The functions of ringfuse.h that make or take a request. The engine orders its work with the GPU's compute stream,
// which here runs nothing else, and is tied to the caller's stream on the way in and out.

struct ringfuse_request {  // NOLINT(readability-identifier-naming)
  std::shared_ptr<ringfuse_engine> job;
  ringfuse::comm::Handle handle;
};

namespace ringfuse::comm::c {
namespace {

ReduceOptions reduce_options(const ringfuse_call& call) {
  static_assert(RINGFUSE_AVERAGE == static_cast<int>(ReduceOp::average) &&
                RINGFUSE_PRODUCT == static_cast<int>(ReduceOp::product));
  if (call.op < RINGFUSE_AVERAGE || call.op > RINGFUSE_PRODUCT)
    throw InputError(fmt::format("{} is no op. Use one from RINGFUSE_AVERAGE to RINGFUSE_PRODUCT", call.op));
  return {.op = static_cast<ReduceOp>(call.op),
          .prescale = call.is_scaled != 0 ? call.prescale : 1,
          .postscale = call.is_scaled != 0 ? call.postscale : 1,
          .wire = call.wire != 0 ? std::optional(type_for(call.wire)) : std::nullopt,
          .set = {call.set},
          .travels_alone = call.travels_alone != 0};
}

/// `start(job, name, call)` submits the collective.
template <class Start>
ringfuse_status submit(ringfuse_engine* engine, const char* name, const ringfuse_call* given,
                       const ringfuse_buffer* input, ringfuse_request** request, const Start& start) {
  return guarded([&] {
    required(request, "request") = nullptr;
    ringfuse_engine& job = required(engine, "engine");
    const ringfuse_call call = with_defaults(given);
    const std::shared_ptr<ringfuse_engine> share = job.shared_from_this();
    job.device(required(input, "input").gpu).compute_stream().wait_for_external(call.stream);
    *request = new ringfuse_request{share, start(job, std::string(&required(name, "name")), call)};
  });
}

const Tensor& result_of(ringfuse_request* request) {
  if (!required(request, "request").handle.done()) throw InputError("the collective has not ended. Wait for it first");
  return request->handle.wait();
}

}  // namespace
}  // namespace ringfuse::comm::c

namespace c = ringfuse::comm::c;

ringfuse_status ringfuse_all_reduce(ringfuse_engine* engine, const char* name, const ringfuse_call* call,
                                    const ringfuse_buffer* inputs, const ringfuse_buffer* outputs, int count,
                                    ringfuse_request** request) {
  return c::submit(
      engine, name, call, count > 0 ? inputs : nullptr, request,
      [&](c::Job& job, std::string text, const ringfuse_call& how) {
        c::Borrowed in = c::borrow(job, {inputs, inputs + count});
        c::Borrowed out = outputs == inputs ? in : c::borrow(job, {&c::required(outputs, "outputs"), outputs + count});
        if (in.layout != out.layout)
          throw ringfuse::InputError("an output lies in another order than its input. Give both the same strides");
        ringfuse::comm::ReduceOptions options = c::reduce_options(how);
        options.layout = std::move(in.layout);
        return all_reduce(job.engine(), std::move(text), std::move(in.tensors), std::move(out.tensors), options);
      });
}

ringfuse_status ringfuse_broadcast(ringfuse_engine* engine, const char* name, const ringfuse_call* call,
                                   const ringfuse_buffer* input, const ringfuse_buffer* output, int root,
                                   ringfuse_request** request) {
  return c::submit(engine, name, call, input, request, [&](c::Job& job, std::string text, const ringfuse_call& how) {
    return broadcast(job.engine(), std::move(text), c::borrow_row_major(job, *input),
                     c::borrow_row_major(job, c::required(output, "output")), root, {how.set});
  });
}

ringfuse_status ringfuse_reduce_scatter(ringfuse_engine* engine, const char* name, const ringfuse_call* call,
                                        const ringfuse_buffer* input, ringfuse_request** request) {
  return c::submit(engine, name, call, input, request, [&](c::Job& job, std::string text, const ringfuse_call& how) {
    return reduce_scatter(job.engine(), std::move(text), c::borrow_row_major(job, *input), c::reduce_options(how));
  });
}

ringfuse_status ringfuse_all_gather(ringfuse_engine* engine, const char* name, const ringfuse_call* call,
                                    const ringfuse_buffer* input, ringfuse_request** request) {
  return c::submit(engine, name, call, input, request, [&](c::Job& job, std::string text, const ringfuse_call& how) {
    return all_gather(job.engine(), std::move(text), c::borrow_row_major(job, *input), {how.set});
  });
}

ringfuse_status ringfuse_all_to_all(ringfuse_engine* engine, const char* name, const ringfuse_call* call,
                                    const ringfuse_buffer* input, const int64_t* splits, int split_count,
                                    ringfuse_request** request) {
  return c::submit(engine, name, call, input, request, [&](c::Job& job, std::string text, const ringfuse_call& how) {
    std::vector<std::int64_t> rows;
    if (split_count > 0) rows.assign(&c::required(splits, "splits"), splits + split_count);
    return all_to_all(job.engine(), std::move(text), c::borrow_row_major(job, *input), std::move(rows), {how.set});
  });
}

int ringfuse_is_done(const ringfuse_request* request) { return request->handle.done() ? 1 : 0; }

ringfuse_status ringfuse_wait(ringfuse_request* request, void* stream) {
  return c::guarded([&] {
    const auto open = c::required(request, "request").job->keep_open();
    request->handle.wait().stream().make_external_wait(stream);
    if (request->job->is_open()) request->job->engine().check();
  });
}

ringfuse_status ringfuse_result_rows(ringfuse_request* request, int64_t* rows, int64_t* by_member) {
  return c::guarded([&] {
    const ringfuse::Shape& shape = c::result_of(request).shape();
    c::required(rows, "rows") = shape.empty() ? 1 : shape[0];
    if (by_member != nullptr) std::ranges::copy(request->handle.received_rows(), by_member);
  });
}

ringfuse_status ringfuse_copy_result(ringfuse_request* request, const ringfuse_buffer* output, void* stream) {
  return c::guarded([&] {
    const ringfuse::Tensor& result = c::result_of(request);
    const ringfuse::Tensor place = c::borrow_row_major(*request->job, c::required(output, "output"));
    if (place.type() != result.type() || place.size() != result.size() || &place.device() != &result.device()) {
      throw ringfuse::InputError(
          fmt::format("the result is {} of shape {}. Give an output like it, on the input's device",
                      name_of(result.type()), ringfuse::to_string(result.shape())));
    }
    result.stream().wait_for_external(stream);
    result.stream().copy(place.data(), result.data(), result.bytes(), ringfuse::Stream::Copy::on_device);
    result.stream().make_external_wait(stream);
  });
}

void ringfuse_release(ringfuse_request* request) { delete request; }
