#include <new>
#include <string>

#include <ringfuse/comm/c/errors.hpp>
#include <ringfuse/comm/engine/engine.hpp>
#include <ringfuse/core/error.hpp>
#include <ringfuse/core/io/utf8.hpp>

namespace ringfuse::comm::c {
namespace {

std::string& last_error() {
  thread_local std::string message;
  return message;
}

}  // namespace

ringfuse_status status_of_current_exception() noexcept {
  const auto record = [](const char* message, ringfuse_status status) {
    last_error() = io::printable(message);
    return status;
  };
  try {
    throw;
  } catch (const JobError& error) {
    return record(error.what(), RINGFUSE_MISMATCH);
  } catch (const TimeoutError& error) {
    return record(error.what(), RINGFUSE_TIMED_OUT);
  } catch (const InputError& error) {
    return record(error.what(), RINGFUSE_REFUSED);
  } catch (const std::bad_alloc&) {
    return record("out of memory", RINGFUSE_FAILED);
  } catch (const std::exception& error) {
    return record(error.what(), RINGFUSE_FAILED);
  }
}

}  // namespace ringfuse::comm::c

const char* ringfuse_error() { return ringfuse::comm::c::last_error().c_str(); }
