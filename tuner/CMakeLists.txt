# The pipeline, with the cost model's fitting.
rocke_find_library(ROCKE_GSL gsl gsl/gsl_version.h libgsl-dev)
rocke_find_library(ROCKE_GSL_CBLAS gslcblas gsl/gsl_cblas.h libgsl-dev)
rocke_find_library(ROCKE_HWLOC hwloc hwloc.h libhwloc-dev)
rocke_find_library(ROCKE_YAML yaml yaml.h libyaml-dev)
rocke_find_library(ROCKE_CSV csv csv.h libcsv-dev)
rocke_find_library(ROCKE_MSGPACK "msgpack-c;msgpackc" msgpack.h libmsgpack-dev) # Renamed in version 6.

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c ${PROJECT_SOURCE_DIR}/models/fit/*.c)
add_library(rocke_tuner STATIC ${sources})
set_target_properties(rocke_tuner PROPERTIES ARCHIVE_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(rocke_tuner PUBLIC rocke_internal ${ROCKE_GSL} ${ROCKE_GSL_CBLAS} ${ROCKE_HWLOC} ${ROCKE_YAML}
                                         ${ROCKE_CSV} ${ROCKE_MSGPACK})
if(ROCKE_STATIC_DEPENDENCIES)
  set(ROCKE_STATIC_DEPENDENCIES OFF) # Static hwloc still needs udev, which has no static form.
  rocke_find_library(ROCKE_UDEV udev libudev.h libudev-dev)
  target_link_libraries(rocke_tuner PUBLIC ${ROCKE_UDEV})
endif()
