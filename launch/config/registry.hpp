#pragma once

#include <string>
#include <vector>

#include <ringfuse/comm/world.hpp>
#include <ringfuse/launch/program.hpp>
#include <ringfuse/models/catalog.hpp>

namespace ringfuse::launch {

/// The models, data and flags that a command offers: the built-in ones, and those of a user's program.
class Registry {
 public:
  /// Throws InputError for a mistake in the program.
  Registry(std::string command, Program program);
  Registry(const Registry&) = delete;
  Registry& operator=(const Registry&) = delete;

  /// The registry of the `ringfuse` command itself.
  static const Registry& built_in();

  /// The executable's name, for messages.
  const std::string& command() const { return command_; }
  const Program& program() const { return program_; }
  bool has_own_data() const { return static_cast<bool>(program_.open_data); }

  /// The program's own models come first.
  const std::vector<models::ModelKind>& models() const { return models_; }
  const models::ModelKind* default_model() const { return program_.models.empty() ? nullptr : models_.data(); }

  /// The program's own flags, with the values that their variables have now, and had before parsing.
  comm::Settings own_flag_values() const;
  const comm::Settings& own_flag_defaults() const { return own_flag_defaults_; }

 private:
  std::string command_;
  Program program_;
  std::vector<models::ModelKind> models_;
  comm::Settings own_flag_defaults_;
};

}  // namespace ringfuse::launch
