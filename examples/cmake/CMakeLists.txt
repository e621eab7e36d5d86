# A program with its tuned kernels linked in: cmake -S . -B build -DTABLES=path/to/results
cmake_minimum_required(VERSION 3.22)
project(consumer C)

set(TABLES results CACHE PATH "The folder that rocke-tune wrote")
set(GPU_TARGETS "" CACHE STRING "The archs to ship, as in gfx942;gfx950; all that were tuned by default")

find_package(rocke 0.1 REQUIRED)
rocke_add_tables(kernels TABLES ${TABLES} GPU_TARGETS ${GPU_TARGETS})

add_executable(consumer main.c)
target_link_libraries(consumer PRIVATE kernels rocke::rocke)
