#pragma once

#include <string_view>
#include <vector>

#include <ringfuse/launch/cli/command_line.hpp>
#include <ringfuse/launch/config/command.hpp>
#include <ringfuse/launch/config/generate_config.hpp>
#include <ringfuse/launch/config/run_config.hpp>
#include <ringfuse/launch/config/tool_config.hpp>

// Every flag is one row of a table: its name, its help, and a setter that parses its value into a member of config/.
// Each function here returns a table, and commands.cpp says which tables a command takes. A `check_` function runs
// after all flags are set, and throws an InputError for flags that do not go together.

namespace ringfuse::launch {

// data_flags.cpp
Flag data_path_flag(const Registry& registry, DataConfig& config);
FlagGroup data_flags(DataConfig& config);
FlagGroup image_flags(DataConfig& config);
/// Also folds --crop-padding, --mean and --std into `config.images`.
void check_data_flags(DataConfig& config, const models::ModelKind& model);

// model_flags.cpp
/// `remark` ends the help, as in "required".
Flag model_name_flag(const Registry& registry, ModelConfig& config, std::string_view remark);
FlagGroup model_flags(Command command, ModelConfig& config, DataConfig& data);
FlagGroup transfer_flags(ModelConfig& config);
/// Without --model, takes the model that --init names, if it does.
void infer_model(const Registry& registry, ModelConfig& config);

/// For commands that only run weights: the model that ringfuse saved them from comes before a program's default.
void prefer_saved_model(const Registry& registry, ModelConfig& config);
void check_model_flags(const Registry& registry, const ModelConfig& config, const DataConfig& data);

// precision_flags.cpp
FlagGroup precision_flags(Command command, PrecisionConfig& config, DeviceConfig& device);
void check_precision_flags(const PrecisionConfig& config, const CommConfig& comm);

// optimizer_flags.cpp
FlagGroup optimizer_flags(OptimizerConfig& config);
FlagGroup loss_flags(LossConfig& config);

// run_flags.cpp
Flag accumulate_flag(LoopConfig& config);
FlagGroup input_output_flags(Command command, RunConfig& config);
FlagGroup compute_flags(DeviceConfig& device, LoopConfig& loop, Seed& seed);
FlagGroup loop_flags(LoopConfig& loop, OutputConfig& output);
FlagGroup validation_flags(LoopConfig& config);
FlagGroup checkpoint_flags(CheckpointConfig& config);
FlagGroup timeline_flags(TimelineConfig& config);
void check_run_flags(const LoopConfig& loop, const CheckpointConfig& checkpoint, const TimelineConfig& timeline);

// memory_flags.cpp
FlagGroup memory_flags(Command command, MemoryConfig& config);
FlagGroup estimate_flags(EstimateConfig& config);

// comm_flags.cpp
FlagGroup rank_flags(DeviceConfig& device, CommConfig& comm);
FlagGroup transport_flags(CommConfig& config);
FlagGroup gradient_flags(Command command, CommConfig& config);
FlagGroup replica_check_flags(CommConfig& config);

// tool_flags.cpp. Those of `bench` also set their defaults.
FlagGroup bench_flags(Command command, BenchConfig& config);
FlagGroup bench_exchange_flags(BenchConfig& config);
FlagGroup bench_collectives_flags(BenchConfig& config);
FlagGroup doctor_flags(DoctorConfig& config, DeviceConfig& device);

// generate_flags.cpp
std::vector<FlagGroup> generate_flags(RunConfig& run, GenerateConfig& config);
void check_generate_flags(RunConfig& run, GenerateConfig& config);

// tokenize_flags.cpp
Flag tokenizer_flag(DataConfig& config);
std::vector<FlagGroup> tokenize_flags(RunConfig& run);
void check_tokenize_flags(RunConfig& run);

// program_flags.cpp
/// Adds the flags of a user's program, and removes the built-in ones that they hide or that its data has no use for.
void add_program_flags(const Registry& registry, std::vector<FlagGroup>& groups);

}  // namespace ringfuse::launch
