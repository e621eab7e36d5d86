# Two stand-in ROCm installations, for ROCM_PATH: tests/hip-stand-in, and tests/old-hip-stand-in as before ROCm 6.
find_library(ROCKE_MSGPACK_SHARED NAMES msgpack-c msgpackc REQUIRED)
function(rocke_rocm_stand_in target installation name version)
  add_library(${target} SHARED ${ARGN})
  target_link_libraries(${target} PRIVATE ${ROCKE_JANSSON_SHARED} ${ROCKE_MSGPACK_SHARED})
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name} SOVERSION ${version}
                        LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/${installation}/lib)
  add_dependencies(test_support ${target})
endfunction()

set(hip_sources ${CMAKE_CURRENT_LIST_DIR}/stand_in/hip.c ${PROJECT_SOURCE_DIR}/tuner/compile/metadata.c
                ${PROJECT_SOURCE_DIR}/core/base/error.c)
rocke_rocm_stand_in(hip_stand_in hip-stand-in amdhip64 6 ${hip_sources})
rocke_rocm_stand_in(amd_smi_stand_in hip-stand-in amd_smi 24 ${CMAKE_CURRENT_LIST_DIR}/stand_in/amd_smi.c)
rocke_rocm_stand_in(old_hip_stand_in old-hip-stand-in amdhip64 5 ${hip_sources})
target_compile_definitions(old_hip_stand_in PRIVATE BEFORE_ROCM_6)
