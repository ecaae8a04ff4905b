# What `cmake --install` installs, and the Debian package that CPack makes of it.

install(TARGETS postern postern-compiler postern-core postern-e2b postern-front postern-kubernetes postern-manager
        postern-minter postern-proxy postern-relay postern-runc)
install(FILES deploy/systemd/postern.service deploy/systemd/postern-workers.service DESTINATION lib/systemd/system)
install(FILES deploy/systemd/enrol.conf DESTINATION ${CMAKE_INSTALL_DATADIR}/postern)
install(FILES README.md LICENSE bpf/LICENSE.GPL-2.0 deploy/systemd/agent.yaml TYPE DOC)
install(DIRECTORY docs examples TYPE DOC)
# Only the package has the settings file, so that an install from source overwrites none.
install(FILES deploy/systemd/agent.yaml DESTINATION /etc/postern COMPONENT settings EXCLUDE_FROM_ALL)

set(CPACK_GENERATOR DEB)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_COMPONENTS_GROUPING ALL_COMPONENTS_IN_ONE)
set(CPACK_PACKAGE_CONTACT "The postern maintainers")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION net)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS ca-certificates)
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS curl)
file(GLOB CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA ${PROJECT_SOURCE_DIR}/deploy/debian/*)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
include(CPack)
