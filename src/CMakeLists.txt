cmake_minimum_required(VERSION 3.21)
project(ffccrf LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
find_package(Threads REQUIRED)

# Before 3.12, Python's headers see that Windows has 64 bits only under MSVC.
if(MINGW AND CMAKE_SIZEOF_VOID_P EQUAL 8)
  add_compile_definitions(MS_WIN64=)
endif()
# Zig turns -O3 into -O2 and keeps the frame pointer, unless its clang is told directly.
if(MINGW AND CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
  add_compile_options("$<$<CONFIG:Release>:SHELL:-Xclang -O3 -fomit-frame-pointer>")
endif()

# Compile one Cython module, given as its path below src/ without the ending.
function(add_cython_module path)
  get_filename_component(name ${path} NAME)
  get_filename_component(folder ${path} DIRECTORY)
  string(REPLACE "/" "." target ${path})
  set(source ${CMAKE_CURRENT_SOURCE_DIR}/${path}.pyx)
  set(generated ${CMAKE_CURRENT_BINARY_DIR}/${target}.cpp)
  add_custom_command(
    OUTPUT ${generated}
    COMMAND Python::Interpreter -m cython --cplus -3 --depfile
            -X boundscheck=False,wraparound=False,initializedcheck=False,cdivision=True
            -I ${CMAKE_CURRENT_SOURCE_DIR} ${source} -o ${generated}
    DEPENDS ${source}
    DEPFILE ${generated}.dep
    VERBATIM)
  python_add_library(${target} MODULE ${generated} WITH_SOABI)
  set_target_properties(
    ${target} PROPERTIES OUTPUT_NAME ${name} LIBRARY_OUTPUT_DIRECTORY ${folder})
  target_include_directories(
    ${target} PRIVATE ${CMAKE_CURRENT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR}/${folder})
  # By default MSVC reads lambdas by its own older rules, and sources in the system's code page.
  target_compile_options(${target} PRIVATE "$<$<CXX_COMPILER_ID:MSVC>:/permissive-;/utf-8;/bigobj>")
  # Clang fuses a product with a sum only within one expression, unless told to do as GCC does.
  target_compile_options(${target} PRIVATE "$<$<CXX_COMPILER_ID:Clang,AppleClang>:-ffp-contract=fast>")
  target_link_libraries(${target} PRIVATE Threads::Threads)
  install(TARGETS ${target} DESTINATION ${folder})
endfunction()

file(GLOB_RECURSE sources RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS *.pyx)
foreach(source ${sources})
  string(REGEX REPLACE "\\.pyx$" "" path ${source})
  add_cython_module(${path})
endforeach()
