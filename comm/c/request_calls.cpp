#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include <ringfuse/comm/c/arguments.hpp>
#include <ringfuse/comm/c/buffers.hpp>
#include <ringfuse/comm/c/errors.hpp>
#include <ringfuse/comm/engine/collectives.hpp>

// The functions of ringfuse.h that make or take a request. The engine orders its work on the GPU's compute stream,
// which runs nothing else here. That stream waits for the caller's at submission, and the caller's for it afterwards.

struct ringfuse_request {  // NOLINT(readability-identifier-naming)
  std::shared_ptr<ringfuse_engine> context;
  ringfuse::comm::Handle handle;
};

namespace ringfuse::comm::c {
namespace {

ReduceOptions reduce_options(const ringfuse_call& call) {
  static_assert(RINGFUSE_AVERAGE == static_cast<int>(ReduceOp::average) &&
                RINGFUSE_PRODUCT == static_cast<int>(ReduceOp::product));
  if (call.op < RINGFUSE_AVERAGE || call.op > RINGFUSE_PRODUCT)
    throw InputError(fmt::format("{} is not a valid op. Use one from RINGFUSE_AVERAGE to RINGFUSE_PRODUCT", call.op));
  return {.op = static_cast<ReduceOp>(call.op),
          .prescale = call.is_scaled != 0 ? call.prescale : 1,
          .postscale = call.is_scaled != 0 ? call.postscale : 1,
          .wire = call.wire != 0 ? std::optional(parse_type(call.wire)) : std::nullopt,
          .set = {call.set},
          .travels_alone = call.travels_alone != 0};
}

/// `start(context, name, call)` submits the collective.
template <class Start>
ringfuse_status submit(ringfuse_engine* engine, const char* name, const ringfuse_call* given,
                       const ringfuse_buffer* input, ringfuse_request** request, const Start& start) {
  return catch_errors([&] {
    required(request, "request") = nullptr;
    ringfuse_engine& context = required(engine, "engine");
    const ringfuse_call call = with_defaults(given);
    const std::shared_ptr<ringfuse_engine> owner = context.shared_from_this();
    context.device(required(input, "input").gpu).compute_stream().wait_for_external(call.stream);
    *request = new ringfuse_request{owner, start(context, std::string(&required(name, "name")), call)};
  });
}

const Tensor& result_of(ringfuse_request* request) {
  if (!required(request, "request").handle.done())
    throw InputError("the collective has not finished. Call ringfuse_wait first");
  return request->handle.wait();
}

}  // namespace
}  // namespace ringfuse::comm::c

namespace c = ringfuse::comm::c;

ringfuse_status ringfuse_all_reduce(ringfuse_engine* engine, const char* name, const ringfuse_call* call,
                                    const ringfuse_buffer* inputs, const ringfuse_buffer* outputs, int count,
                                    ringfuse_request** request) {
  const auto start = [&](c::Context& context, std::string key, const ringfuse_call& settings) {
    c::WrappedBuffers in = c::wrap_buffers(context, {inputs, inputs + count});
    c::WrappedBuffers out =
        outputs == inputs ? in : c::wrap_buffers(context, {&c::required(outputs, "outputs"), outputs + count});
    if (in.layout != out.layout)
      throw ringfuse::InputError("an output has a different memory layout from its input. Give both the same strides");
    ringfuse::comm::ReduceOptions options = c::reduce_options(settings);
    options.layout = std::move(in.layout);
    return all_reduce(context.engine(), std::move(key), std::move(in.tensors), std::move(out.tensors), options);
  };
  return c::submit(engine, name, call, count > 0 ? inputs : nullptr, request, start);
}

ringfuse_status ringfuse_broadcast(ringfuse_engine* engine, const char* name, const ringfuse_call* call,
                                   const ringfuse_buffer* input, const ringfuse_buffer* output, int root,
                                   ringfuse_request** request) {
  const auto start = [&](c::Context& context, std::string key, const ringfuse_call& settings) {
    return broadcast(context.engine(), std::move(key), c::wrap_row_major(context, *input),
                     c::wrap_row_major(context, c::required(output, "output")), root, {settings.set});
  };
  return c::submit(engine, name, call, input, request, start);
}

ringfuse_status ringfuse_reduce_scatter(ringfuse_engine* engine, const char* name, const ringfuse_call* call,
                                        const ringfuse_buffer* input, ringfuse_request** request) {
  const auto start = [&](c::Context& context, std::string key, const ringfuse_call& settings) {
    return reduce_scatter(context.engine(), std::move(key), c::wrap_row_major(context, *input),
                          c::reduce_options(settings));
  };
  return c::submit(engine, name, call, input, request, start);
}

ringfuse_status ringfuse_all_gather(ringfuse_engine* engine, const char* name, const ringfuse_call* call,
                                    const ringfuse_buffer* input, ringfuse_request** request) {
  const auto start = [&](c::Context& context, std::string key, const ringfuse_call& settings) {
    return all_gather(context.engine(), std::move(key), c::wrap_row_major(context, *input), {settings.set});
  };
  return c::submit(engine, name, call, input, request, start);
}

ringfuse_status ringfuse_all_to_all(ringfuse_engine* engine, const char* name, const ringfuse_call* call,
                                    const ringfuse_buffer* input, const int64_t* splits, int split_count,
                                    ringfuse_request** request) {
  const auto start = [&](c::Context& context, std::string key, const ringfuse_call& settings) {
    std::vector<std::int64_t> rows;
    if (split_count > 0) rows.assign(&c::required(splits, "splits"), splits + split_count);
    return all_to_all(context.engine(), std::move(key), c::wrap_row_major(context, *input), std::move(rows),
                      {settings.set});
  };
  return c::submit(engine, name, call, input, request, start);
}

int ringfuse_is_done(const ringfuse_request* request) { return request->handle.done() ? 1 : 0; }

ringfuse_status ringfuse_wait(ringfuse_request* request, void* stream) {
  return c::catch_errors([&] {
    const auto open = c::required(request, "request").context->keep_open();
    request->handle.wait().stream().make_external_wait(stream);
    if (request->context->is_open()) request->context->engine().check();
  });
}

ringfuse_status ringfuse_result_rows(ringfuse_request* request, int64_t* rows, int64_t* by_member) {
  return c::catch_errors([&] {
    const ringfuse::Shape& shape = c::result_of(request).shape();
    c::required(rows, "rows") = shape.empty() ? 1 : shape[0];
    if (by_member != nullptr) std::ranges::copy(request->handle.received_rows(), by_member);
  });
}

ringfuse_status ringfuse_copy_result(ringfuse_request* request, const ringfuse_buffer* output, void* stream) {
  return c::catch_errors([&] {
    const ringfuse::Tensor& result = c::result_of(request);
    const ringfuse::Tensor destination = c::wrap_row_major(*request->context, c::required(output, "output"));
    if (destination.type() != result.type() || destination.size() != result.size() ||
        &destination.device() != &result.device()) {
      throw ringfuse::InputError(
          fmt::format("the result is {} of shape {}. Give an output like it, on the input's device",
                      name_of(result.type()), ringfuse::to_string(result.shape())));
    }
    result.stream().wait_for_external(stream);
    result.stream().copy(destination.data(), result.data(), result.bytes(), ringfuse::Stream::Copy::on_device);
    result.stream().make_external_wait(stream);
  });
}

void ringfuse_release(ringfuse_request* request) { delete request; }
