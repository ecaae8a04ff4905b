{{/* Changes a schema in place, so that the API server drops neither an unknown field nor a null one. */}}
{{- define "postern.keepEverything" -}}
{{- with .items }}{{ include "postern.keepEverything" . }}{{ end }}
{{- if .properties }}
  {{- $_ := set . "x-kubernetes-preserve-unknown-fields" true }}
  {{- range .properties }}
    {{- $_ := set . "nullable" true }}
    {{- include "postern.keepEverything" . }}
  {{- end }}
{{- end }}
{{- end }}

{{/*
CEL for a text that says what is wrong with the object .value, whose .schema and .path are given: its unknown
fields, and its nulls where a list must have items.
*/}}
{{- define "postern.strayFields" -}}
{{- $narrowing := list }}
{{- range $name, $field := .schema.properties }}
  {{- if $field.minItems }}{{ $narrowing = append $narrowing $name }}{{ end }}
{{- end -}}
{{ .value }}.map(key, !(key in {{ keys .schema.properties | sortAlpha | toJson }}) ? ' {{ .path }}.' + key + ' is unknown.' :
{{- if $narrowing }} key in {{ toJson $narrowing }} && {{ .value }}[key] == null ? ' {{ .path }}.' + key + ' is empty.' :{{ end }} '').join('')
{{- range $name, $field := .schema.properties }}
  {{- if dig "items" "properties" false $field }}
+ (!has({{ $.value }}.{{ $name }}) || {{ $.value }}.{{ $name }} == null ? '' : {{ $.value }}.{{ $name }}.map({{ $name }},
{{ include "postern.strayFields" (dict "schema" $field.items "value" $name "path" (printf "%s.%s[]" $.path $name)) }}).join(''))
  {{- else if $field.properties }}
+ (!has({{ $.value }}.{{ $name }}) || {{ $.value }}.{{ $name }} == null ? '' :
{{ include "postern.strayFields" (dict "schema" $field "value" (print $.value "." $name) "path" (print $.path "." $name)) }})
  {{- end }}
{{- end }}
{{- end }}
