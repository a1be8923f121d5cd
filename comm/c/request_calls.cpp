#include <algorithm>
#include <limits>
#include <utility>

#include <fmt/format.h>

#include <ringfuse/comm/c/arguments.hpp>
#include <ringfuse/comm/c/buffers.hpp>
#include <ringfuse/comm/c/errors.hpp>
#include <ringfuse/comm/c/request.hpp>

// The functions of ringfuse.h for named collectives, and those that take a request. The engine orders its work on the
// GPU's compute stream, which runs nothing else here. That stream waits for the caller's at submission, and the
// caller's for it afterwards.

namespace ringfuse::comm::c {

ReduceOptions reduce_options(const ringfuse_call& call) {
  static_assert(RINGFUSE_AVERAGE == static_cast<int>(ReduceOp::average) &&
                RINGFUSE_ADASUM_OF_NODES == static_cast<int>(ReduceOp::adasum_of_nodes));
  if (call.op < RINGFUSE_AVERAGE || call.op > RINGFUSE_ADASUM_OF_NODES)
    throw InputError(
        fmt::format("{} is not a valid op. Use one from RINGFUSE_AVERAGE to RINGFUSE_ADASUM_OF_NODES", call.op));
  return {.op = static_cast<ReduceOp>(call.op),
          .prescale = call.is_scaled != 0 ? call.prescale : 1,
          .postscale = call.is_scaled != 0 ? call.postscale : 1,
          .wire = call.wire != 0 ? std::optional(parse_type(call.wire)) : std::nullopt,
          .set = {call.set},
          .travels_alone = call.travels_alone != 0};
}

namespace {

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
  if (!required(request, "request").named) throw InputError("a group's call keeps no result. Read its output buffer");
  if (!request->named->done()) throw InputError("the collective has not finished. Call ringfuse_wait first");
  return request->named->wait();
}

void wait_for_group(const ringfuse_request& request, void* stream, double seconds) {
  const GroupOperation& operation = *request.of_group;
  const auto open = request.context->keep_open();
  const StepTracker::Wait waiting(seconds > 0 ? request.context->steps() : nullptr, &operation, operation.has_ended,
                                  operation.signature.on_gpu ? std::optional(stream) : std::nullopt);
  if (request.context->is_open()) request.context->engine().wait(operation, std::chrono::duration<double>(seconds));
  if (operation.error) std::rethrow_exception(operation.error);
  if (operation.finished) operation.finished->make_external_wait(stream);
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

int ringfuse_is_done(const ringfuse_request* request) {
  return (request->named ? request->named->done() : request->of_group->has_ended.load()) ? 1 : 0;
}

ringfuse_status ringfuse_wait(ringfuse_request* request, void* stream) {
  return c::catch_errors([&] {
    if (!c::required(request, "request").named)
      return c::wait_for_group(*request, stream, std::numeric_limits<double>::infinity());
    const auto open = request->context->keep_open();
    const c::StepTracker::Wait waiting(request->context->steps(), request->named->key(), request->named->done(),
                                       stream);
    request->named->wait().stream().make_external_wait(stream);
    if (request->context->is_open()) request->context->engine().check();
  });
}

ringfuse_status ringfuse_wait_for(ringfuse_request* request, void* stream, double seconds) {
  return c::catch_errors([&] {
    if (c::required(request, "request").named)
      throw ringfuse::InputError("a named collective has no timeout of its own. Use ringfuse_wait, and stall_timeout");
    if (!(seconds >= 0)) throw ringfuse::InputError("the timeout is not a valid number of seconds. Give 0 or more");
    c::wait_for_group(*request, stream, seconds);
  });
}

int ringfuse_source(const ringfuse_request* request) {
  const ringfuse::comm::GroupOperation* operation = request->of_group.get();
  const bool has_received = operation != nullptr && operation->has_ended &&
                            operation->signature.collective == ringfuse::comm::Collective::receive;
  return has_received ? operation->peer : -1;
}

ringfuse_status ringfuse_result_rows(ringfuse_request* request, int64_t* rows, int64_t* by_member) {
  return c::catch_errors([&] {
    const ringfuse::Shape& shape = c::result_of(request).shape();
    c::required(rows, "rows") = shape.empty() ? 1 : shape[0];
    if (by_member != nullptr) std::ranges::copy(request->named->received_rows(), by_member);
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
