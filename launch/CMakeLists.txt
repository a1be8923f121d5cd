ringfuse_add_library(launch
  command.cpp
  checkpoint/batch_norm_statistics.cpp
  checkpoint/disk_full_handler.cpp
  checkpoint/interval.cpp
  checkpoint/loss_history.cpp
  checkpoint/manifest.cpp
  checkpoint/parallel_checksums.cpp
  checkpoint/resume_point.cpp
  checkpoint/run_totals.cpp
  checkpoint/safetensors_buffer.cpp
  checkpoint/settings_change.cpp
  checkpoint/shard_file.cpp
  checkpoint/state_tensors.cpp
  checkpoint/store.cpp
  checkpoint/writer.cpp
  cli/comm_flags.cpp
  cli/command_line.cpp
  cli/commands.cpp
  cli/config_file.cpp
  cli/data_flags.cpp
  cli/generate_flags.cpp
  cli/help.cpp
  cli/memory_flags.cpp
  cli/model_flags.cpp
  cli/optimizer_flags.cpp
  cli/precision_flags.cpp
  cli/program_flags.cpp
  cli/run_flags.cpp
  cli/tokenize_flags.cpp
  cli/tool_flags.cpp
  cli/trainer_flags.cpp
  config/data_config.cpp
  config/optimizer_config.cpp
  config/registry.cpp
  output/best_weights.cpp
  output/csv_text.cpp
  output/evaluation_file.cpp
  output/folder_lock.cpp
  output/folder_state.cpp
  output/json_record.cpp
  output/netcdf_dimensions.cpp
  output/number_format.cpp
  output/own_file.cpp
  output/predictions_csv.cpp
  output/predictions_file.cpp
  output/predictions_hdf5.cpp
  output/progress.cpp
  output/range_table.cpp
  output/restarts.cpp
  output/result_files.cpp
  output/run_folder.cpp
  output/tensorboard.cpp
  output/terminal.cpp
  output/weight_files.cpp
  output/throughput.cpp
  profile/job_description.cpp
  profile/measurement.cpp
  profile/step_times.cpp
  profile/timeline_file.cpp
  setup/attention_heads.cpp
  setup/core_binding.cpp
  setup/data.cpp
  setup/data_description.cpp
  setup/datasets.cpp
  setup/device.cpp
  setup/field_data.cpp
  setup/field_metadata.cpp
  setup/generation_settings.cpp
  setup/gpu_placement.cpp
  setup/image_processor.cpp
  setup/language_model.cpp
  setup/load_workload.cpp
  setup/loss.cpp
  setup/loss_plan.cpp
  setup/memory_advice.cpp
  setup/memory_estimate.cpp
  setup/metadata_text.cpp
  setup/model.cpp
  setup/optimizer.cpp
  setup/own_data.cpp
  setup/own_flags.cpp
  setup/own_model.cpp
  setup/pretrained.cpp
  setup/prompt.cpp
  setup/rank_group.cpp
  setup/runtime.cpp
  setup/sharding.cpp
  setup/spec_metadata.cpp
  setup/text_encoding.cpp
  setup/token_data.cpp
  setup/tokenizer.cpp
  setup/trainer_data.cpp
  setup/training_plan.cpp
  setup/transformers_files.cpp
  setup/trial_batch.cpp
  setup/warnings.cpp
  setup/workload.cpp
  tools/bench/bench.cpp
  tools/bench/collectives.cpp
  tools/bench/exchange.cpp
  tools/bench/input.cpp
  tools/bench/pattern.cpp
  tools/bench/train.cpp
  tools/bench/workloads.cpp
  tools/doctor/diagnosis.cpp
  tools/doctor/doctor.cpp
  tools/doctor/general_op_checks.cpp
  tools/doctor/gpu_checks.cpp
  tools/doctor/kernel_checks.cpp
  tools/doctor/links.cpp
  tools/doctor/output.cpp
  tools/doctor/probes.cpp
  tools/estimate.cpp
  tools/generate.cpp
  tools/report/axis.cpp
  tools/report/canvas.cpp
  tools/report/chart.cpp
  tools/report/class_sections.cpp
  tools/report/common_plots.cpp
  tools/report/comparison_page.cpp
  tools/report/page.cpp
  tools/report/report.cpp
  tools/report/run_curves.cpp
  tools/report/run_logs.cpp
  tools/report/run_page.cpp
  tools/report/run_summary.cpp
  tools/report/stored_run.cpp
  tools/report/stored_timeline.cpp
  tools/report/study_page.cpp
  tools/report/study_plots.cpp
  tools/report/study_tables.cpp
  tools/report/table_files.cpp
  tools/report/target_sections.cpp
  tools/report/timeline_page.cpp
  tools/scale.cpp
  tools/study/analysis.cpp
  tools/study/bottleneck.cpp
  tools/study/link_model.cpp
  tools/study/placeholders.cpp
  tools/study/plan.cpp
  tools/study/point_log.cpp
  tools/study/prediction.cpp
  tools/study/report_flags.cpp
  tools/study/request.cpp
  tools/study/results.cpp
  tools/study/run_failure.cpp
  tools/study/sample_counts.cpp
  tools/study/series.cpp
  tools/study/slurm.cpp
  tools/study/study.cpp
  tools/text_stream.cpp
  tools/tokenize.cpp
  train/checkpointer.cpp
  train/eval.cpp
  train/evaluation.cpp
  train/forward_backward.cpp
  train/global_loss.cpp
  train/host_array.cpp
  train/host_batches.cpp
  train/messages.cpp
  train/metrics.cpp
  train/missing_targets.cpp
  train/predict.cpp
  train/program_run.cpp
  train/program_session.cpp
  train/resume.cpp
  train/run_checks.cpp
  train/running_statistics.cpp
  train/skipped_samples.cpp
  train/step_log.cpp
  train/step_loop.cpp
  train/stop_signals.cpp
  train/summary.cpp
  train/train.cpp
  train/training_run.cpp
  train/uploader.cpp
  train/validator.cpp
  train/whole_weights.cpp)
target_link_libraries(ringfuse_launch
  PUBLIC ringfuse::models ringfuse::optim ringfuse::supervisor
  PRIVATE Boost::program_options nlohmann_json::nlohmann_json)
# A step spends its time in the libraries below. Optimising this one further would only lengthen the build.
target_compile_options(ringfuse_launch PRIVATE $<$<CONFIG:Release>:-O1>)
# Ranks compare the build's id at start-up.
target_link_options(ringfuse_launch INTERFACE LINKER:--build-id)

add_executable(ringfuse main.cpp)
target_link_libraries(ringfuse PRIVATE ringfuse::launch)
ringfuse_configure(ringfuse)
ringfuse_install(ringfuse bin runtime)

# For programs with models of their own. The command does without it, and so stays one file.
ringfuse_add_shared_library(ringfuse_library NAME ringfuse FILE ringfuse SOVERSION ${PROJECT_VERSION}
  COMPONENT development EXPORTS exports.map SOURCES program.cpp trainer.cpp)
set(layers ringfuse::launch ringfuse::supervisor ringfuse::optim ringfuse::models ringfuse::comm ringfuse::core)
target_link_libraries(ringfuse_library PRIVATE -Wl,--whole-archive ${layers} -Wl,--no-whole-archive fmt::fmt)
target_link_options(ringfuse_library PRIVATE LINKER:-Bsymbolic-functions LINKER:--no-undefined
  INTERFACE LINKER:--build-id)
target_compile_features(ringfuse_library INTERFACE cxx_std_20)
foreach(layer core models launch)
  target_include_directories(ringfuse_library INTERFACE $<BUILD_INTERFACE:${PROJECT_BINARY_DIR}/include/${layer}>)
endforeach()
ringfuse_install_headers(program.hpp trainer.hpp trainer.h)

# The Trainer for C and Fortran. A program links to this file alone, whose name stays, and so needs no rebuild for a new
# libringfuse. It is not part of libringfuse-c, which the Python package loads beside PyTorch's oneDNN and OpenMP.
ringfuse_add_shared_library(ringfuse_trainer NAME trainer FILE ringfuse-trainer SOVERSION 1 COMPONENT development
  EXPORTS ${PROJECT_SOURCE_DIR}/comm/c/exports.map SOURCES c/array_layout.cpp c/trainer_calls.cpp)
target_link_libraries(ringfuse_trainer PRIVATE ringfuse::ringfuse fmt::fmt)
target_link_options(ringfuse_trainer PRIVATE LINKER:--no-undefined)
target_compile_options(ringfuse_trainer PRIVATE $<$<CONFIG:Release>:-O1>)
foreach(layer comm optim launch)
  target_include_directories(ringfuse_trainer PUBLIC $<BUILD_INTERFACE:${PROJECT_BINARY_DIR}/include/${layer}>)
endforeach()
# A .mod file suits only the compiler that made it, so users compile the module themselves.
install(FILES fortran/ringfuse.f90 DESTINATION include/ringfuse COMPONENT development)
