#pragma once

#include <string>
#include <vector>

#include <ringfuse/comm/world.hpp>
#include <ringfuse/launch/cli/command_line.hpp>
#include <ringfuse/launch/program.hpp>
#include <ringfuse/models/catalog.hpp>

namespace ringfuse::launch {

/// What a command offers: the built-in models and formats, and a program's own.
class Registry {
 public:
  /// Throws InputError for a mistake in the program.
  Registry(std::string command, Program program);
  Registry(const Registry&) = delete;
  Registry& operator=(const Registry&) = delete;

  /// That of `ringfuse` itself.
  static const Registry& built_in();

  const std::string& command() const { return command_; }
  const Program& program() const { return program_; }
  bool has_own_data() const { return static_cast<bool>(program_.open_data); }

  /// The program's own come first.
  const std::vector<models::ModelKind>& models() const { return models_; }
  const models::ModelKind* default_model() const { return program_.models.empty() ? nullptr : models_.data(); }

  /// Adds the program's flags, and takes away those that they hide or that its data has no use for.
  void adapt(std::vector<FlagGroup>& groups) const;

  /// The present values of the program's flags.
  comm::Settings settings() const;

 private:
  std::string command_;
  Program program_;
  std::vector<models::ModelKind> models_;
  FlagGroup flags_;
};

}  // namespace ringfuse::launch
