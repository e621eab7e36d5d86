# The examples get the project's warnings and lint here; package_test also builds them against an installed tree.
add_executable(example_gemm ${PROJECT_SOURCE_DIR}/examples/gemm/gemm.c)
target_link_libraries(example_gemm PRIVATE rocke::rocke)
rocke_add_tables(kernels BUNDLE ${CMAKE_CURRENT_LIST_DIR}/format-1/bundle.rocke)
add_executable(example_cmake ${PROJECT_SOURCE_DIR}/examples/cmake/main.c)
target_link_libraries(example_cmake PRIVATE kernels rocke::static)

add_dependencies(package_test example_gemm rocke_static)
if(TARGET rocke_manual)
  add_dependencies(package_test rocke_manual)
endif()
target_compile_definitions(package_test PRIVATE TEST_CC="${CMAKE_C_COMPILER}"
                           TEST_CFLAGS="$<$<BOOL:${ROCKE_SANITIZE}>:-fsanitize=${ROCKE_SANITIZE}>")
