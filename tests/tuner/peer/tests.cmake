# A ROCm installation, for ROCM_PATH, that has only a stand-in for hipBLASLt.
add_library(hipblaslt_stand_in SHARED ${CMAKE_CURRENT_LIST_DIR}/hipblaslt.c)
target_link_libraries(hipblaslt_stand_in PRIVATE m ${CMAKE_DL_LIBS})
set_target_properties(hipblaslt_stand_in PROPERTIES OUTPUT_NAME hipblaslt SOVERSION 1
                      LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/hipblaslt-stand-in/lib)
foreach(test peer_test solution_test vendor_test)
  add_dependencies(${test} hipblaslt_stand_in)
endforeach()
target_link_options(solution_test PRIVATE -Wl,--wrap=rk_peer_open)

# The sanitizers' runtime loads a libstdc++ before any test runs, and the system's may be too old for this oneDNN.
if(DEFINED ENV{ROCKE_TEST_ONEDNN})
  set_tests_properties(onednn_test PROPERTIES
                       ENVIRONMENT_MODIFICATION "LD_LIBRARY_PATH=path_list_prepend:$ENV{ROCKE_TEST_ONEDNN}/lib")
endif()
