add_executable(example_own_kernel ${PROJECT_SOURCE_DIR}/examples/own-kernel/launch.c)
target_link_libraries(example_own_kernel PRIVATE rocke::rocke)
add_dependencies(custom_test example_own_kernel)
