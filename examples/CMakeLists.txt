# A project of its own, which finds an installed norma:
#
#     cmake -S examples -B build/examples -DCMAKE_PREFIX_PATH=PREFIX && cmake --build build/examples
cmake_minimum_required(VERSION 3.25)
project(norma_examples LANGUAGES C CXX)

find_package(norma 0.1 REQUIRED)

add_executable(chat chat.cpp)
target_link_libraries(chat PRIVATE norma::norma)

add_executable(complete complete.c)
target_link_libraries(complete PRIVATE norma::static)
