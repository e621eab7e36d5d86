# find_package(rocke) gives rocke::rocke, rocke::static, rocke_add_tables and, where it is installed, rocke::rocke-tune.
include(${CMAKE_CURRENT_LIST_DIR}/rocke-targets.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/tables.cmake)
