# The sources that comm and the GPU modules use too, and all that an engine-only build has. They need no library but fmt.
set(plain_sources
  machine.cpp
  module_loader.cpp
  memory_pool.cpp
  processor.cpp
  shape.cpp
  simd.cpp
  tensor.cpp
  cpu/combine.cpp
  cpu/convert.cpp
  cpu/fp16_mean.cpp
  cpu/host_memory_device.cpp
  io/file.cpp
  io/folder.cpp
  io/log_file.cpp
  io/storage.cpp
  io/text.cpp)

set(cpu_sources
  cpu/attention.cpp
  cpu/batch_norm.cpp
  cpu/batched_gemm.cpp
  cpu/blocks.cpp
  cpu/cores.cpp
  cpu/dense.cpp
  cpu/device.cpp
  cpu/direct_convolution.cpp
  cpu/dropout.cpp
  cpu/embedding.cpp
  cpu/gather.cpp
  cpu/gemm.cpp
  cpu/group_norm.cpp
  cpu/inference.cpp
  cpu/layer_norm.cpp
  cpu/loss.cpp
  cpu/lstm.cpp
  cpu/map.cpp
  cpu/matrix.cpp
  cpu/matrix_vector.cpp
  cpu/normalize.cpp
  cpu/onednn.cpp
  cpu/onednn_convolution.cpp
  cpu/onednn_gemm.cpp
  cpu/pack.cpp
  cpu/pooling.cpp
  cpu/reduce.cpp
  cpu/resample.cpp
  cpu/rotary.cpp
  cpu/small_product.cpp
  cpu/softmax.cpp
  cpu/strided_copy.cpp
  cpu/swiglu.cpp
  cpu/token_sampler.cpp
  cpu/unfolded_convolution.cpp
  cpu/update.cpp
  cpu/winograd.cpp)

set(training_sources
  autocast.cpp
  autograd.cpp
  meta_device.cpp
  parameter.cpp
  recomputation.cpp
  strided.cpp
  strided_launch.cpp
  window.cpp
  data/datasets/batch_reader.cpp
  data/datasets/classes.cpp
  data/datasets/field_dataset.cpp
  data/datasets/field_scale.cpp
  data/datasets/field_statistics.cpp
  data/datasets/fingerprints.cpp
  data/datasets/image_dataset.cpp
  data/datasets/image_shape.cpp
  data/datasets/loader.cpp
  data/datasets/own_dataset.cpp
  data/datasets/pretrained_classes.cpp
  data/datasets/regression_dataset.cpp
  data/datasets/statistics.cpp
  data/datasets/stored_splits.cpp
  data/datasets/target_scale.cpp
  data/datasets/text_corpus.cpp
  data/datasets/token_dataset.cpp
  data/datasets/usual_range.cpp
  data/datasets/value_scale.cpp
  data/datasets/workers.cpp
  data/discovery/data_folder.cpp
  data/discovery/file_names.cpp
  data/discovery/open_context.cpp
  data/discovery/prediction_files.cpp
  data/discovery/split_files.cpp
  data/discovery/splits.cpp
  data/field_spec.cpp
  data/formats/array_fields.cpp
  data/formats/array_file.cpp
  data/formats/arrays.cpp
  data/formats/cifar.cpp
  data/formats/column_order.cpp
  data/formats/dimension_names.cpp
  data/formats/fixed_size_records.cpp
  data/formats/folders.cpp
  data/formats/formats.cpp
  data/formats/hdf5.cpp
  data/formats/hdf5_chunks.cpp
  data/formats/hdf5_coordinates.cpp
  data/formats/hdf5_names.cpp
  data/formats/hdf5_sample_axis.cpp
  data/formats/labels.cpp
  data/formats/samples.cpp
  data/formats/shard_index.cpp
  data/formats/shards.cpp
  data/formats/staging_file.cpp
  data/formats/synthetic.cpp
  data/formats/table_cells.cpp
  data/formats/table_columns.cpp
  data/formats/table_header.cpp
  data/formats/table_matching.cpp
  data/formats/table_rows.cpp
  data/formats/table_top_rows.cpp
  data/formats/tables.cpp
  data/formats/targets.cpp
  data/formats/task.cpp
  data/formats/time_units.cpp
  data/formats/token_file.cpp
  data/formats/token_pieces.cpp
  data/formats/token_stream.cpp
  data/formats/value_encoding.cpp
  data/formats/variable_axes.cpp
  data/formats/variable_reader.cpp
  data/formats/variable_samples.cpp
  data/formats/variable_spec.cpp
  data/resize_spec.cpp
  data/sampler.cpp
  image/crops.cpp
  image/decoder.cpp
  image/exact_resample.cpp
  image/jpeg.cpp
  image/orientation.cpp
  image/png.cpp
  image/resample.cpp
  io/archive.cpp
  io/array_header.cpp
  io/csv.cpp
  io/file_range.cpp
  io/filter_layout.cpp
  io/fingerprint.cpp
  io/gzip.cpp
  io/hdf5_file.cpp
  io/hdf5_filters.cpp
  io/hdf5_rows.cpp
  io/hdf5_set.cpp
  io/json_text.cpp
  io/open_files.cpp
  io/safetensors.cpp
  io/safetensors_set.cpp
  io/shard_index.cpp
  io/unicode.cpp
  kernels/flops.cpp
  ops/attention.cpp
  ops/batch_norm.cpp
  ops/convolution.cpp
  ops/create.cpp
  ops/elementwise.cpp
  ops/embedding.cpp
  ops/formula_op.cpp
  ops/group_norm.cpp
  ops/image.cpp
  ops/index.cpp
  ops/inference.cpp
  ops/layer_norm.cpp
  ops/linear.cpp
  ops/loss.cpp
  ops/lstm.cpp
  ops/matmul.cpp
  ops/norm_common.cpp
  ops/pooling.cpp
  ops/reduce.cpp
  ops/rotary.cpp
  ops/scaled_dot_product.cpp
  ops/spatial.cpp
  ops/swiglu.cpp
  ops/view.cpp
  ops/view_copies.cpp
  text/added_tokens.cpp
  text/bpe.cpp
  text/characters.cpp
  text/merge_table.cpp
  text/normalizer.cpp
  text/pattern.cpp
  text/pattern_syntax.cpp
  text/tokenizer.cpp
  text/tokenizer_config.cpp
  text/tokenizer_folder.cpp
  text/tokenizer_json.cpp
  text/tokenizer_spec.cpp
  text/word_cache.cpp)

if(RINGFUSE_ENGINE_ONLY)
  ringfuse_add_library(core)
else()
  ringfuse_add_library(core ${training_sources})
endif()
# Compiled apart, so that a unity build does not tie them to the rest.
add_library(ringfuse_core_plain OBJECT ${plain_sources})
target_include_directories(ringfuse_core_plain PRIVATE $<TARGET_PROPERTY:ringfuse_core,INTERFACE_INCLUDE_DIRECTORIES>)
target_compile_options(ringfuse_core_plain PRIVATE -fopenmp-simd)
target_link_libraries(ringfuse_core_plain PRIVATE fmt::fmt)
ringfuse_configure(ringfuse_core_plain)
target_sources(ringfuse_core PRIVATE $<TARGET_OBJECTS:ringfuse_core_plain>)
target_link_libraries(ringfuse_core PRIVATE ${CMAKE_DL_LIBS})

if(RINGFUSE_CUDA_FOUND)
  add_subdirectory(cuda)
endif()
if(RINGFUSE_ENGINE_ONLY)
  return()
endif()

# Compiled apart too, since only these stay optimised under a sanitizer.
add_library(ringfuse_core_cpu OBJECT ${cpu_sources})
target_include_directories(ringfuse_core_cpu PRIVATE $<TARGET_PROPERTY:ringfuse_core,INTERFACE_INCLUDE_DIRECTORIES>)
target_link_libraries(ringfuse_core_cpu PRIVATE fmt::fmt OneDNN::OneDNN OpenMP::OpenMP_CXX)
ringfuse_configure(ringfuse_core_cpu)
ringfuse_group_by_folder(ringfuse_core_cpu)
target_sources(ringfuse_core PRIVATE $<TARGET_OBJECTS:ringfuse_core_cpu>)

set_source_files_properties(cpu/small_product.cpp cpu/winograd.cpp PROPERTIES COMPILE_OPTIONS -ffp-contract=fast)
if(RINGFUSE_SANITIZE)
  # Checking each load of the inner kernel would slow every test that trains. It checks its operands' ends itself.
  set_property(SOURCE cpu/small_product.cpp APPEND PROPERTY COMPILE_OPTIONS -fno-sanitize=all -O2)
  if(RINGFUSE_SANITIZE MATCHES address)
    set_property(SOURCE cpu/small_product.cpp APPEND PROPERTY COMPILE_DEFINITIONS RINGFUSE_CHECK_OPERANDS)
  endif()
endif()
target_link_libraries(ringfuse_core PRIVATE
  ICU::uc JPEG::JPEG LibArchive::LibArchive nlohmann_json::nlohmann_json OneDNN::OneDNN OpenMP::OpenMP_CXX PCRE2::PCRE2
  PNG::PNG XXHash::XXHash ZLIB::ZLIB)

ringfuse_install_headers(
  autograd.hpp dtype.hpp error.hpp formula.hpp parameter.hpp random.hpp shape.hpp tensor.hpp window.hpp
  data/own_samples.hpp kernels/operand.hpp ops/attention.hpp ops/convolution.hpp ops/create.hpp ops/elementwise.hpp
  ops/embedding.hpp ops/image.hpp ops/index.hpp ops/linear.hpp ops/loss.hpp ops/lstm.hpp ops/matmul.hpp ops/norm.hpp
  ops/pooling.hpp ops/reduce.hpp ops/view.hpp)
