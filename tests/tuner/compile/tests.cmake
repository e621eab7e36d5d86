# A ROCm installation with COMGR 3.0, for ROCM_PATH: tests/comgr-stand-in.
add_library(comgr_stand_in SHARED ${CMAKE_CURRENT_LIST_DIR}/stand_in/comgr.c)
set_target_properties(comgr_stand_in PROPERTIES OUTPUT_NAME amd_comgr SOVERSION 3
                      LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/comgr-stand-in/lib)
add_dependencies(test_support comgr_stand_in)
