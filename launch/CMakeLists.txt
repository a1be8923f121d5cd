ringfuse_add_library(launch
  cautions.cpp
  command.cpp
  command_line.cpp
  config_file.cpp
  data_choice.cpp
  data_flags.cpp
  data_report.cpp
  device_choice.cpp
  eval.cpp
  failed_run.cpp
  folder_lock.cpp
  gpu_placement.cpp
  heads.cpp
  help.cpp
  job_record.cpp
  launch_checks.cpp
  loss_history.cpp
  machine.cpp
  objective.cpp
  optimizer_choice.cpp
  options.cpp
  passes.cpp
  progress.cpp
  range_table.cpp
  recipe_flags.cpp
  record.cpp
  repertoire.cpp
  result_files.cpp
  run_folder.cpp
  saving.cpp
  scoring.cpp
  settings_change.cpp
  skipped_samples.cpp
  spec_metadata.cpp
  step_log.cpp
  step_loop.cpp
  step_times.cpp
  stop_request.cpp
  summary.cpp
  tally.cpp
  tensorboard.cpp
  terminal.cpp
  train.cpp
  training_plan.cpp
  uploader.cpp
  work_rate.cpp
  workload.cpp
  world_crew.cpp
  accounts/circumstances.cpp
  accounts/measurement.cpp
  accounts/step_accounts.cpp
  accounts/timeline_file.cpp
  bench/bench.cpp
  bench/collectives.cpp
  bench/exchange.cpp
  bench/flags.cpp
  bench/input.cpp
  bench/pattern.cpp
  bench/train.cpp
  bench/workloads.cpp
  checkpoint/checkpointer.cpp
  checkpoint/disk_room.cpp
  checkpoint/file_image.cpp
  checkpoint/manifest.cpp
  checkpoint/resumption.cpp
  checkpoint/starting_point.cpp
  checkpoint/statistics.cpp
  checkpoint/store.cpp
  checkpoint/trained_tensors.cpp
  checkpoint/writer.cpp
  doctor/comparison.cpp
  doctor/diagnosis.cpp
  doctor/doctor.cpp
  doctor/kernel_trials.cpp
  doctor/outliers.cpp
  doctor/probes.cpp
  doctor/report.cpp
  report/chart.cpp
  report/common_plots.cpp
  report/comparison_page.cpp
  report/own_file.cpp
  report/page.cpp
  report/report.cpp
  report/run_page.cpp
  report/study_page.cpp
  report/ticks.cpp
  study/findings.cpp
  study/limit.cpp
  study/plan.cpp
  study/point_log.cpp
  study/process.cpp
  study/projection.cpp
  study/request.cpp
  study/results.cpp
  study/scale.cpp
  study/series.cpp
  study/slurm.cpp
  study/study.cpp)
target_link_libraries(ringfuse_launch
  PUBLIC ringfuse::models ringfuse::optim
  PRIVATE Boost::program_options nlohmann_json::nlohmann_json)
# Ranks compare it at start-up.
target_link_options(ringfuse_launch INTERFACE LINKER:--build-id)

add_executable(ringfuse main.cpp)
target_link_libraries(ringfuse PRIVATE ringfuse::launch)
ringfuse_configure(ringfuse)
ringfuse_install(ringfuse bin runtime)

# For programs with models of their own. The command does without it, and so stays one file.
ringfuse_add_shared_library(ringfuse_library NAME ringfuse FILE ringfuse SOVERSION ${PROJECT_VERSION}
  COMPONENT development EXPORTS exports.map SOURCES program.cpp trainer.cpp)
set(layers ringfuse::launch ringfuse::optim ringfuse::models ringfuse::comm ringfuse::core)
target_link_libraries(ringfuse_library PRIVATE -Wl,--whole-archive ${layers} -Wl,--no-whole-archive fmt::fmt)
target_link_options(ringfuse_library PRIVATE LINKER:-Bsymbolic-functions LINKER:--no-undefined
  INTERFACE LINKER:--build-id)
target_compile_features(ringfuse_library INTERFACE cxx_std_20)
foreach(layer core models launch)
  target_include_directories(ringfuse_library INTERFACE $<BUILD_INTERFACE:${PROJECT_BINARY_DIR}/include/${layer}>)
endforeach()
ringfuse_install_headers(program.hpp trainer.hpp)
