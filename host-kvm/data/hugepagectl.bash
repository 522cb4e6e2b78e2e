# SPDX-License-Identifier: GPL-2.0-or-later
# shellcheck shell=bash

_hugepagectl() {
    local current=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD - 1]}
    local words=() place=() choices=() choice i

    for ((i = 1; i < COMP_CWORD; i++)); do
        case ${COMP_WORDS[i]} in
        --runtime-dir | --root | --interval | --count)
            choice=${COMP_WORDS[i++]}
            [[ ${COMP_WORDS[i]} == = ]] && ((i++))
            [[ $choice == --runtime-dir ]] && place=("$choice" "${COMP_WORDS[i]}")
            ;;
        -*) ;;
        *) words+=("${COMP_WORDS[i]}") ;;
        esac
    done

    COMPREPLY=()
    if [[ $previous == --runtime-dir || $previous == --root ]]; then
        compopt -o dirnames
    elif [[ $current == -* ]]; then
        choices=(--runtime-dir --json --svg --heat --interval --count --root --version --help)
    elif ((${#words[@]} == 0)); then
        choices=(status top map explain set doctor metrics check-config)
    elif [[ ${words[0]} == check-config ]]; then
        compopt -o default
    elif [[ ${#words[@]} == 1 && ${words[0]} =~ ^(status|map|explain|set)$ ]]; then
        mapfile -t choices < <("$1" "${place[@]}" status --json 2>/dev/null |
            sed -n 's/^ *"name" : "\([^\\]*\)",$/\1/p')
    elif [[ ${words[0]} == set && $previous != = ]]; then
        compopt -o nospace
        choices=(weight= budget= merge= page-out= promote=)
    fi

    # Not compgen -W, which would expand a VM's name as shell code
    for choice in "${choices[@]}"; do
        [[ $choice == "$current"* ]] && COMPREPLY+=("$(printf %q "$choice")")
    done
    return 0
}

complete -F _hugepagectl hugepagectl
