# The man page and the shells' completions. postern prints them from its own grammar, so they cannot drift.

set(manual ${PROJECT_BINARY_DIR}/manual)
file(MAKE_DIRECTORY ${manual})
add_custom_command(OUTPUT ${manual}/postern.1 ${manual}/postern ${manual}/_postern ${manual}/postern.fish
                   COMMAND postern manual > ${manual}/postern.1
                   COMMAND postern completion bash > ${manual}/postern
                   COMMAND postern completion zsh > ${manual}/_postern
                   COMMAND postern completion fish > ${manual}/postern.fish
                   DEPENDS postern)
add_custom_target(postern_manual ALL DEPENDS ${manual}/postern.1)

install(FILES ${manual}/postern.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
install(FILES ${manual}/postern DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
install(FILES ${manual}/_postern DESTINATION ${CMAKE_INSTALL_DATADIR}/zsh/vendor-completions)
install(FILES ${manual}/postern.fish DESTINATION ${CMAKE_INSTALL_DATADIR}/fish/vendor_completions.d)
