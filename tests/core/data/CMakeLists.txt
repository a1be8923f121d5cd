# NumPy, Pillow, h5py, netCDF4 and Python's own library write the files, and say what should be read from them.
add_executable(read_samples read_samples.cpp)
target_link_libraries(read_samples PRIVATE ringfuse::launch nlohmann_json::nlohmann_json)
ringfuse_configure(read_samples)

if(TARGET ringfuse_hdf5)
  add_dependencies(read_samples ringfuse_hdf5)
  set(field_tests formats/test_hdf5 formats/test_value_encoding datasets/test_field_dataset)
else()
  ringfuse_leave_out("The tests of fields" "need HDF5")
endif()

foreach(file test_jobs test_specification test_weight_files discovery/test_splits formats/test_arrays formats/test_images
    formats/test_shards formats/test_tables formats/test_tokens datasets/test_augmentation datasets/test_classes
    datasets/test_values datasets/test_image_processor datasets/test_stored_splits datasets/test_target_scale
    formats/test_task formats/test_table_header formats/test_column_order ${field_tests})
  string(REGEX REPLACE ".*test_" "" name ${file})
  ringfuse_add_pytest(Data.${name} ${file}.py data)
endforeach()
