# NumPy, Pillow and Python's own library write the files, and say what should be read from them.
add_executable(read_samples read_samples.cpp)
target_link_libraries(read_samples PRIVATE ringfuse::launch nlohmann_json::nlohmann_json)
ringfuse_configure(read_samples)

foreach(name arrays augmentation classes images jobs parts shards specification tables tokens values weight_files)
  ringfuse_add_pytest(Data.${name} test_${name}.py data)
endforeach()
