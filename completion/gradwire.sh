# shellcheck shell=bash
# Bash completion for gradwire, gradwire-ps and gradwire-worker. It knows no command, flag or value:
# it reads them from the --help of the program that is being typed.

# Prints the entries of a help text, each on one line and without its indentation.
_gradwire_entries() {
  "$@" --help 2>/dev/null </dev/null |
    awk '/^   / { sub(/^ +/, " "); printf "%s", $0; next }
         /^  /  { printf "\n%s", substr($0, 3); next }
                { print "" }
         END    { print "" }'
}

_gradwire_commands() {
  "$@" --help 2>/dev/null </dev/null | sed -nE '1{/ COMMAND \[flags\]$/!q}; /^Examples/q; s/^  ([a-z]+) .*/\1/p'
}

_gradwire_flags() {
  _gradwire_entries "$@" | grep -oE '^(-[-[:alnum:]_]+,? )+' | grep -oE -- '--[[:alnum:]_]+'
}

# _gradwire_values FLAG COMMAND... prints the choices in a flag's help, which are a clause of single
# words with an "or", as in "lossy: none (default), bf16, or topk: only the largest gradients".
# Prints FILE too if the help begins by naming one.
_gradwire_values() {
  local flag=$1 help word='[a-z][a-z0-9_-]*'
  shift
  if [[ $flag == --framework ]]; then
    "$1" run --list_frameworks 2>/dev/null </dev/null | cut -d' ' -f1
    return
  fi
  help=$(_gradwire_entries "$@" | awk -v flag="$flag" '$1 == flag { $1 = ""; print }')
  sed -E 's/ \([^)]*\)//g; s/, which .*//' <<<"$help" | tr ';:' '\n' |
    grep -E "^ (or $word(, $word)+|$word(, $word)*,? or $word)$" | tr -s ', ' '\n' | grep -vxE 'or|'
  [[ ! $help =~ ^\ a\ ([a-z]+\ )?file ]] || echo FILE
}

_gradwire() {
  local current=${COMP_WORDS[COMP_CWORD]} at=$((COMP_CWORD - 1)) next=1 choices word
  local command=("${COMP_WORDS[0]/#\~/$HOME}")
  COMPREPLY=()

  # What follows "--" is the user's own program.
  for word in "${COMP_WORDS[@]:1:at}"; do [[ $word != -- ]] || return 0; done

  [[ ${COMP_WORDS[1]} != help ]] || ((COMP_CWORD == 1)) || next=2
  while choices=$(_gradwire_commands "${command[@]}") && [[ -n $choices ]]; do
    ((next < COMP_CWORD)) || break
    grep -qxF -- "${COMP_WORDS[next]}" <<<"$choices" || return 0
    command+=("${COMP_WORDS[next++]}")
  done

  # Bash splits --flag=value into three words.
  if [[ $current == = ]]; then
    current=
  elif [[ ${COMP_WORDS[at]} == = ]]; then
    at=$((at - 1))
  fi

  local listed=
  if [[ $current == -* ]]; then
    choices="$(_gradwire_flags "${command[@]}") --help"
  elif [[ -z $choices && ${COMP_WORDS[at]} == --* ]]; then
    word=${COMP_WORDS[at]#--}
    choices=$(_gradwire_values "--${word//-/_}" "${command[@]}")
    [[ $current != *,* ]] || listed=${current%,*}, # a sweep takes values as a comma-separated list
  fi
  # If COMPREPLY stays empty, Bash offers file names.
  for word in $choices; do
    if [[ $word == FILE ]]; then
      compopt -o filenames 2>/dev/null
      mapfile -t -O "${#COMPREPLY[@]}" COMPREPLY < <(compgen -f -- "$current")
    elif [[ $listed$word == "$current"* ]]; then
      COMPREPLY+=("$listed$word")
    fi
  done
}

complete -o default -F _gradwire gradwire gradwire-ps gradwire-worker
