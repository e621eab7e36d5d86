# Writes `output`, a C file that defines rk_embedded_files (core/base/embedded.h): the spaces, device code and models
# of the folders that follow.
function(rocke_embed output)
  set(blobs "")
  set(entries "")
  set(paths "")
  foreach(root IN LISTS ARGN)
    file(GLOB_RECURSE names CONFIGURE_DEPENDS RELATIVE ${root} ${root}/spaces/* ${root}/kernels/*.hip ${root}/kernels/*.h
         ${root}/core/shared/*.h ${root}/models/*.json)
    foreach(name IN LISTS names)
      list(LENGTH paths index)
      list(APPEND paths ${root}/${name})
      string(APPEND blobs "EMBED(rk_embedded_${index}, \"${root}/${name}\");\n")
      string(APPEND entries "    {\"${name}\", rk_embedded_${index}},\n")
    endforeach()
  endforeach()
  configure_file(${PROJECT_SOURCE_DIR}/cmake/embedded.c.in ${output} @ONLY)
  set_source_files_properties(${output} PROPERTIES OBJECT_DEPENDS "${paths}")
endfunction()
