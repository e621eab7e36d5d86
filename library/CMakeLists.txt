# librocke: this folder, core/, the kernels' host halves and the cost model's prediction.
rocke_find_library(ROCKE_JANSSON jansson jansson.h libjansson-dev)
find_path(ROCKE_XXHASH_INCLUDE xxhash.h REQUIRED)

set(root ${PROJECT_SOURCE_DIR})
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c ${root}/core/*.c ${root}/kernels/*.c)
file(GLOB prediction CONFIGURE_DEPENDS ${root}/models/*.c)
rocke_embed(${CMAKE_CURRENT_BINARY_DIR}/embedded.c "${ROCKE_LIBRARY_FILES}" ${root})
rocke_embed(${CMAKE_CURRENT_BINARY_DIR}/embedded_all.c "${ROCKE_TUNER_FILES}" ${root})

add_library(rocke_objects OBJECT ${sources} ${prediction})
add_library(rocke_files OBJECT ${CMAKE_CURRENT_BINARY_DIR}/embedded.c)
set(objects $<TARGET_OBJECTS:rocke_objects> $<TARGET_OBJECTS:rocke_files>)
target_include_directories(rocke_objects SYSTEM PRIVATE ${ROCKE_XXHASH_INCLUDE})

# The tuner and the tests link this one, which keeps the internal names and embeds all files.
add_library(rocke_internal STATIC $<TARGET_OBJECTS:rocke_objects> ${CMAKE_CURRENT_BINARY_DIR}/embedded_all.c)
set_target_properties(rocke_internal PROPERTIES ARCHIVE_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(rocke_internal PUBLIC ${ROCKE_JANSSON} Threads::Threads ${CMAKE_DL_LIBS} m)

# What users link: rocke::rocke is shared and rocke::static is not. Both define only the public names.
add_library(rocke SHARED ${objects})
find_library(ROCKE_JANSSON_SHARED jansson REQUIRED) # Debian's static one is not position-independent.
target_link_libraries(rocke PRIVATE ${ROCKE_JANSSON_SHARED} Threads::Threads ${CMAKE_DL_LIBS} m)
target_link_options(rocke PRIVATE -Wl,--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map -Wl,--as-needed)
if(NOT ROCKE_SANITIZE)
  target_link_options(rocke PRIVATE -Wl,-z,defs)
endif()
set_target_properties(rocke PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0
                                       LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)

# An archive's hidden names still clash with a program's own, so its objects are joined first and those made local.
set(joined ${CMAKE_CURRENT_BINARY_DIR}/rocke.o)
add_custom_command(OUTPUT ${joined}
                   COMMAND ${CMAKE_C_COMPILER} -r -nostdlib -o ${joined} ${objects}
                   COMMAND ${CMAKE_OBJCOPY} --localize-hidden ${joined}
                   DEPENDS rocke_objects rocke_files ${objects} COMMAND_EXPAND_LISTS VERBATIM)
add_library(rocke_static STATIC ${joined})
set_target_properties(rocke_static PROPERTIES OUTPUT_NAME rocke EXPORT_NAME static LINKER_LANGUAGE C)
target_link_libraries(rocke_static INTERFACE $<BUILD_INTERFACE:${ROCKE_JANSSON}> $<INSTALL_INTERFACE:jansson> pthread
                                             ${CMAKE_DL_LIBS} m)

foreach(target rocke rocke_static)
  target_include_directories(${target} INTERFACE $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
endforeach()
add_library(rocke::rocke ALIAS rocke)
add_library(rocke::static ALIAS rocke_static)
