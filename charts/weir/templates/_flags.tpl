{{/* CEL that reads flags and versions as src/operator/rollout/reading.rs and version.rs do. */}}

{{/* The values that container c gives flag f, in order. '$(' stands for one that cannot be seen. */}}
{{- define "weir.flagValues" -}}
has(f.env) ?
  (size(c.?envFrom.orValue([])) > 0 ? ['$('] : []) +
  c.?env.orValue([]).filter(e, e.name == f.env).map(e, has(e.valueFrom) ? '$(' : string(e.?value.orValue('')))
: !has(f.arg) ? ['$(']
: [(c.?command.orValue([]) + c.?args.orValue([])).map(w, string(w)).join('\x1f')].map(line,
  line.matches('(^|[/\x1f])(ba|da|a|z|k)?sh\x1f((-[^\x1f]*|pipefail)\x1f)*-[a-z]*c[a-z]*\x1f|^-[a-z]*c\x1f[^\x1f]*\\s') ? ['$(']
  : ('\x1f' + line).split('\x1f-').filter(part, part.contains(f.arg.find('[^-].*')) || part.contains('flagfile'))
    .map(part, ('-' + part).split('\x1f')).map(words,
      words[0] == f.arg ? [size(words) > 1 ? words[1] : 'true']
      : words[0].startsWith(f.arg + '=') ? [words[0].substring(size(f.arg) + 1)]
      : ['no', 'no-'].exists(no, words[0] == f.arg.find('^-+') + no + f.arg.find('[^-].*')) ? ['false']
      : words[0].matches('^--?flagfile(=|$)') ? ['$('] : []
    ).filter(value, size(value) > 0).map(value, value[0])
)[0]
{{- end -}}

{{- define "weir.isVersion" -}}
matches('^v?([0-9]{1,9}([.][0-9]{1,9}){1,5}|[0-9]{1,3})([-+_].*)?$')
{{- end -}}

{{/* A string that sorts as version v does. It is empty if v is no version. */}}
{{- define "weir.versionKey" -}}
(!v.{{ include "weir.isVersion" . }} ? '' :
  (v.find('[0-9]+([.][0-9]+)*').split('.') + ['0', '0', '0', '0', '0']).map(n, ('000000000' + n).substring(size(n))).join('').substring(0, 54)
  + (v.contains('-alpha') ? '0' : v.contains('-beta') ? '1' : v.matches('-(rc|pre|dev)') ? '2' : '3')
  + [v.find('-(b|alpha|beta|rc)[.]?[0-9]{1,9}([-+_.]|$)').find('[0-9]+')].map(n, ('000000000' + n).substring(size(n)))[0])
{{- end -}}
