# Defines the target `libssh2`: the system's if it is new enough, or else a static build of a pinned
# release. That is built once for all of a user's build trees, under ~/.cache/moonherd.
set(MOONHERD_LIBSSH2_SOURCE "" CACHE FILEPATH "libssh2-1.11.1.tar.gz, to build it without a network")

set(LIBSSH2_VERSION 1.11.1)
set(LIBSSH2_SHA256 d9ec76cbe34db98eec3539fe2c899d26b0c837cb3eb466a56b0f109cabf658f7)
file(GLOB LIBSSH2_PATCHES CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/libssh2/*.patch)

function(libssh2_run directory)
  execute_process(COMMAND ${ARGN} WORKING_DIRECTORY ${directory} RESULT_VARIABLE failed
                  OUTPUT_VARIABLE output ERROR_VARIABLE output)
  if(failed)
    message(FATAL_ERROR "Building libssh2 failed at `${ARGN}`: ${failed}\n${output}")
  endif()
endfunction()

# Gets Debian 13's source package from the mirror that this system uses, if it is Debian.
function(libssh2_fetch_from_debian downloads)
  execute_process(COMMAND apt-get indextargets --format "$(REPO_URI)" "Label: Debian"
                  OUTPUT_VARIABLE mirrors ERROR_QUIET)
  if(NOT mirrors MATCHES "^[^\n]+")
    return()
  endif()
  set(apt ${downloads}/apt)
  set(keyring /usr/share/keyrings/debian-archive-keyring.gpg)
  file(MAKE_DIRECTORY ${apt}/lists/partial)
  file(WRITE ${apt}/sources.list "deb-src [signed-by=${keyring}] ${CMAKE_MATCH_0} trixie main\n")
  foreach(action "update" "source;--download-only;libssh2")
    execute_process(
      COMMAND apt-get -o Dir::Etc::SourceList=${apt}/sources.list -o Dir::Etc::SourceParts=-
              -o Dir::State::Lists=${apt}/lists -o Dir::Cache=${apt} ${action}
      WORKING_DIRECTORY ${apt} OUTPUT_QUIET ERROR_QUIET)
  endforeach()
  file(GLOB fixes ${apt}/libssh2_${LIBSSH2_VERSION}-*.debian.tar.xz)
  if(fixes AND EXISTS ${apt}/libssh2_${LIBSSH2_VERSION}.orig.tar.gz)
    file(RENAME ${fixes} ${downloads}/debian.tar.xz)
    file(RENAME ${apt}/libssh2_${LIBSSH2_VERSION}.orig.tar.gz ${downloads}/release.tar.gz)
  endif()
  file(REMOVE_RECURSE ${apt})
endfunction()

function(libssh2_fetch downloads)
  file(MAKE_DIRECTORY ${downloads})
  libssh2_fetch_from_debian(${downloads})
  if(EXISTS ${downloads}/release.tar.gz)
    return()
  endif()
  set(url https://libssh2.org/download/libssh2-${LIBSSH2_VERSION}.tar.gz)
  file(DOWNLOAD ${url} ${downloads}/partial TLS_VERIFY ON INACTIVITY_TIMEOUT 30 STATUS status)
  if(NOT status MATCHES "^0;")
    message(FATAL_ERROR "Cannot download ${url} (${status}). Install libssh2 ${LIBSSH2_VERSION} or "
                        "later, or give that file with -DMOONHERD_LIBSSH2_SOURCE=PATH.")
  endif()
  file(RENAME ${downloads}/partial ${downloads}/release.tar.gz)
endfunction()

function(libssh2_build downloads prefix)
  set(release ${MOONHERD_LIBSSH2_SOURCE})
  if(NOT release)
    set(release ${downloads}/release.tar.gz)
    if(NOT EXISTS ${release})
      libssh2_fetch(${downloads})
    endif()
  endif()
  if(NOT EXISTS ${release} OR IS_DIRECTORY ${release})
    message(FATAL_ERROR "MOONHERD_LIBSSH2_SOURCE must be the file libssh2-${LIBSSH2_VERSION}.tar.gz, "
                        "but ${release} is not a file.")
  endif()
  file(SHA256 ${release} hash)
  if(NOT hash STREQUAL LIBSSH2_SHA256)
    message(FATAL_ERROR "${release} is not libssh2 ${LIBSSH2_VERSION}: its SHA-256 is ${hash}.")
  endif()

  set(work ${prefix}.work)
  set(source ${work}/libssh2-${LIBSSH2_VERSION})
  file(REMOVE_RECURSE ${work})
  file(ARCHIVE_EXTRACT INPUT ${release} DESTINATION ${work})
  if(EXISTS ${downloads}/debian.tar.xz)
    file(ARCHIVE_EXTRACT INPUT ${downloads}/debian.tar.xz DESTINATION ${source})
    file(STRINGS ${source}/debian/patches/series patches REGEX "^[^#]")
    list(TRANSFORM patches PREPEND debian/patches/)
  else()
    message(WARNING "This libssh2 lacks the security fixes made since ${LIBSSH2_VERSION}, which come "
                    "with Debian's source package. Prefer a maintained package of it.")
  endif()
  foreach(patch IN LISTS patches LIBSSH2_PATCHES)
    libssh2_run(${source} patch --batch -p1 -i ${patch})
  endforeach()

  cmake_host_system_information(RESULT cores QUERY NUMBER_OF_LOGICAL_CORES)
  libssh2_run(${work} ${CMAKE_COMMAND} -S ${source} -B build -G ${CMAKE_GENERATOR}
    -DCMAKE_C_COMPILER=${CMAKE_C_COMPILER} -DCMAKE_BUILD_TYPE=Release
    "-DCMAKE_C_FLAGS_RELEASE=-O2 -DNDEBUG -fstack-protector-strong"
    -DCMAKE_POSITION_INDEPENDENT_CODE=ON -DCMAKE_INSTALL_PREFIX=${work}/installed
    -DCMAKE_INSTALL_LIBDIR=lib -DCRYPTO_BACKEND=OpenSSL -DOPENSSL_ROOT_DIR=${OPENSSL_ROOT_DIR}
    -DBUILD_SHARED_LIBS=OFF -DBUILD_EXAMPLES=OFF -DBUILD_TESTING=OFF)
  libssh2_run(${work} ${CMAKE_COMMAND} --build build --target install --parallel ${cores})
  file(RENAME ${work}/installed ${prefix})
  file(REMOVE_RECURSE ${work})
endfunction()

# Sets `result` to where the static build is installed.
function(libssh2_provide result)
  set(cache "$ENV{XDG_CACHE_HOME}")
  if(NOT cache)
    set(cache "$ENV{HOME}/.cache")
  endif()
  set(cache ${cache}/moonherd/libssh2-${LIBSSH2_VERSION})
  foreach(file IN LISTS LIBSSH2_PATCHES)
    file(SHA256 ${file} hash)
    string(APPEND patch ${hash})
  endforeach()
  set(toolchain "${CMAKE_SYSTEM_PROCESSOR} ${CMAKE_C_COMPILER_ID} ${OPENSSL_VERSION}")
  string(SHA256 variant "${patch} ${toolchain}${MOONHERD_LIBSSH2_SOURCE}")
  string(SUBSTRING ${variant} 0 12 variant)
  file(LOCK ${cache} DIRECTORY GUARD FUNCTION)
  if(NOT EXISTS ${cache}/${variant})
    message(STATUS "Building libssh2 ${LIBSSH2_VERSION} in ${cache}")
    libssh2_build(${cache}/downloads ${cache}/${variant})
  endif()
  set(${result} ${cache}/${variant} PARENT_SCOPE)
endfunction()

add_library(libssh2 INTERFACE)
pkg_check_modules(SYSTEM_LIBSSH2 QUIET IMPORTED_TARGET libssh2>=${LIBSSH2_VERSION})
if(SYSTEM_LIBSSH2_FOUND AND NOT MOONHERD_LIBSSH2_SOURCE)
  target_link_libraries(libssh2 INTERFACE PkgConfig::SYSTEM_LIBSSH2)
else()
  libssh2_provide(prefix)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${LIBSSH2_PATCHES})
  target_include_directories(libssh2 SYSTEM INTERFACE ${prefix}/include)
  target_link_libraries(libssh2 INTERFACE ${prefix}/lib/libssh2.a OpenSSL::Crypto)
  # libcurl loads the system's libssh2 into the same process.
  target_link_options(libssh2 INTERFACE LINKER:--exclude-libs,libssh2.a)
endif()
