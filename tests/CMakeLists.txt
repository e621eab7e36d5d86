# Every NAME_test.c is one cmocka program. A folder's tests.cmake adds what its tests need besides.
find_library(ROCKE_CMOCKA cmocka REQUIRED)
set(ROCKE_TEST_CACHE ${CMAKE_CURRENT_BINARY_DIR}/cache CACHE PATH "The compile cache that tests share")
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
add_compile_definitions(TEST_SOURCE_DIR="${PROJECT_SOURCE_DIR}" TEST_BUILD_DIR="${PROJECT_BINARY_DIR}")

file(GLOB support CONFIGURE_DEPENDS support/*.c)
add_library(test_support STATIC ${support})
target_link_libraries(test_support PUBLIC rocke_tuner ${ROCKE_CMOCKA})

# With no /sys or /dev to look at, a GPU that this machine has no runtime for leaves the CPU as the default device.
set(environment ROCKE_CACHE=${ROCKE_TEST_CACHE} ROCKE_NO_BASE=1 ROCKE_SYSTEM_ROOT=/nowhere)

set(timeout 600)
if(DEFINED ENV{ROCKE_TEST_FULL})
  set(timeout 7200)
endif()

file(GLOB_RECURSE tests CONFIGURE_DEPENDS *_test.c)
foreach(source IN LISTS tests)
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE test_support)
  add_dependencies(${name} rocke-tune)
  add_test(NAME ${name} COMMAND ${name})
  set_tests_properties(${name} PROPERTIES TIMEOUT ${timeout} ENVIRONMENT "${environment}")
endforeach()

file(GLOB_RECURSE additions CONFIGURE_DEPENDS tests.cmake)
foreach(addition IN LISTS additions)
  include(${addition})
endforeach()
