# The sources that comm and the GPU modules use too. They need no library but fmt.
set(plain_sources
  module_loader.cpp
  memory_pool.cpp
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
  io/storage.cpp)

ringfuse_add_library(core
  autocast.cpp
  autograd.cpp
  machine.cpp
  parameter.cpp
  cpu/attention.cpp
  cpu/batch_norm.cpp
  cpu/convolution.cpp
  cpu/cores.cpp
  cpu/device.cpp
  cpu/dropout.cpp
  cpu/embedding.cpp
  cpu/gemm.cpp
  cpu/inference.cpp
  cpu/layer_norm.cpp
  cpu/loss.cpp
  cpu/lstm.cpp
  cpu/matrix.cpp
  cpu/matrix_vector.cpp
  cpu/normalize.cpp
  cpu/onednn.cpp
  cpu/pooling.cpp
  cpu/small_product.cpp
  cpu/token_sampler.cpp
  cpu/update.cpp
  data/datasets/batch_reader.cpp
  data/datasets/classes.cpp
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
  data/datasets/value_scale.cpp
  data/datasets/workers.cpp
  data/discovery/file_names.cpp
  data/discovery/open_context.cpp
  data/discovery/prediction_files.cpp
  data/discovery/split_files.cpp
  data/discovery/splits.cpp
  data/formats/array_file.cpp
  data/formats/arrays.cpp
  data/formats/cifar.cpp
  data/formats/column_order.cpp
  data/formats/fixed_size_records.cpp
  data/formats/folders.cpp
  data/formats/formats.cpp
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
  data/formats/token_file.cpp
  data/formats/token_pieces.cpp
  data/formats/token_stream.cpp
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
  io/fingerprint.cpp
  io/gzip.cpp
  io/json_text.cpp
  io/open_files.cpp
  io/safetensors.cpp
  io/safetensors_set.cpp
  io/text.cpp
  io/unicode.cpp
  kernels/flops.cpp
  ops/attention.cpp
  ops/batch_norm.cpp
  ops/elementwise.cpp
  ops/embedding.cpp
  ops/image.cpp
  ops/inference.cpp
  ops/layer_norm.cpp
  ops/linear.cpp
  ops/loss.cpp
  ops/lstm.cpp
  ops/norm_common.cpp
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
# Compiled apart, so that a unity build does not tie them to the rest.
add_library(ringfuse_core_plain OBJECT ${plain_sources})
target_include_directories(ringfuse_core_plain PRIVATE $<TARGET_PROPERTY:ringfuse_core,INTERFACE_INCLUDE_DIRECTORIES>)
target_compile_options(ringfuse_core_plain PRIVATE -fopenmp-simd)
target_link_libraries(ringfuse_core_plain PRIVATE fmt::fmt)
ringfuse_configure(ringfuse_core_plain)
target_sources(ringfuse_core PRIVATE $<TARGET_OBJECTS:ringfuse_core_plain>)

set_source_files_properties(cpu/small_product.cpp PROPERTIES COMPILE_OPTIONS -ffp-contract=fast)
target_link_libraries(ringfuse_core PRIVATE
  ICU::uc JPEG::JPEG LibArchive::LibArchive nlohmann_json::nlohmann_json OneDNN::OneDNN OpenMP::OpenMP_CXX PCRE2::PCRE2
  PNG::PNG XXHash::XXHash ZLIB::ZLIB ${CMAKE_DL_LIBS})

ringfuse_install_headers(
  autograd.hpp dtype.hpp error.hpp formula.hpp parameter.hpp random.hpp shape.hpp tensor.hpp window.hpp
  data/own_samples.hpp kernels/operand.hpp ops/attention.hpp ops/elementwise.hpp ops/embedding.hpp ops/image.hpp
  ops/linear.hpp ops/loss.hpp ops/lstm.hpp ops/norm.hpp)

if(RINGFUSE_CUDA_FOUND)
  add_subdirectory(cuda)
endif()
