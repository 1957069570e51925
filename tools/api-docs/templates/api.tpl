{{- define "gvList" -}}
# API reference

<!-- Written by `make generate` from the types in api/. Edit those, not this page. -->
{{ range . }}
The `apiVersion` is `{{ .GroupVersionString }}`. `kubectl explain` shows the same. Fields in **bold** are required.
{{ $gv := . }}{{ range .SortedKinds }}{{ $kind := $gv.TypeForKind . }}
## {{ $kind.Name }}

{{ $kind.Doc }}
{{ range $kind.Members }}{{ if has .Name (list "spec" "status") }}
### {{ $kind.Name }} {{ .Name }}

| Field | Type | Meaning | Limits |
|---|---|---|---|
{{ template "fields" dict "type" .Type "path" "" }}
{{- end }}{{ end }}{{ end }}{{ end }}
{{- end -}}

{{- /* A row for each field, by its path. Kubernetes' own types are not opened. */ -}}
{{- define "fields" -}}
{{- $path := .path -}}
{{- range .type.Members -}}
{{- $bold := ternary "" "**" (not (empty (index .Markers "optional"))) -}}
{{- $list := eq .Type.Kind 5 -}}
| {{ $bold }}`{{ $path }}{{ .Name }}`{{ $bold }} | {{ template "type" .Type }} | {{ template "text" .Doc }}
{{- with .Default }} The default is `{{ . }}`.{{ end }} | {{ template "limits" .Validation }} |
{{ if hasPrefix "holdfast.dev/" .Type.Package -}}
{{- template "fields" dict "type" .Type "path" (print $path .Name (ternary "[]." "." $list)) -}}
{{- end -}}
{{- end -}}
{{- end -}}

{{- /* The kinds are crd-ref-docs' numbers: 0 is an alias, 3 a map, 4 a pointer and 5 a slice. */ -}}
{{- define "type" -}}
{{- if eq .Kind 3 }}map of {{ template "type" .ValueType }}
{{- else if eq .Kind 4 }}{{ template "type" .UnderlyingType }}
{{- else if eq .Kind 5 }}list of {{ template "type" .UnderlyingType }}
{{- else if has .Name (list "Quantity" "Duration" "Time" "Condition") }}{{ lower .Name }}
{{- else if has .Name (list "JSON" "Arg") }}any
{{- else if eq .Kind 0 }}{{ template "type" .UnderlyingType }}
{{- else if .Members }}object
{{- else }}{{ .Name }}
{{- end -}}
{{- end -}}

{{- define "text" }}{{ . | trim | replace "\n" " " | replace "|" "\\|" | replace "<" "&lt;" }}{{ end -}}

{{- define "limits" -}}
{{- $limits := list -}}
{{- range . -}}
{{- if hasPrefix "Enum: " . }}{{ $limits = append $limits (print "`" (. | trimPrefix "Enum: [" | trimSuffix "]" | replace " " "`, `") "`") }}
{{- else if regexMatch "^(Min|Max|Pattern)" . }}{{ $limits = append $limits (. | replace "|" "\\|") }}{{ end -}}
{{- end -}}
{{- uniq $limits | join "; " -}}
{{- end -}}
