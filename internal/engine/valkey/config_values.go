package valkey

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math/big"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// readValue turns a setting's JSON into one or more lines of the config file, less the name.
func readValue(name string, raw []byte) ([]string, error) {
	items, isList, err := readItems(raw)
	switch {
	case err != nil:
		return nil, err
	case name == "loadmodule":
		return readModules(items)
	case name == "save":
		line, err := readSave(strings.Fields(strings.Join(items, " ")))
		return []string{line}, err
	case wordSettings.match(name):
		return []string{joinWords(strings.Fields(strings.Join(items, " ")))}, nil
	case isList:
		return nil, errors.New("takes one value, not a list")
	}
	line, err := readSingle(name, items[0])
	return []string{line}, err
}

// readItems returns the text of a scalar, or of each scalar in a list.
func readItems(raw []byte) (items []string, isList bool, err error) {
	var value any
	decoder := json.NewDecoder(bytes.NewReader(raw))
	decoder.UseNumber()
	if len(raw) > 0 && decoder.Decode(&value) != nil {
		return nil, false, errors.New("is not valid JSON")
	}
	values, isList := value.([]any)
	if !isList {
		values = []any{value}
	}
	for _, value := range values {
		item, err := readScalar(value)
		if err != nil {
			return nil, false, err
		}
		items = append(items, item)
	}
	return items, isList, nil
}

// pastedQuotes come along when a value is copied from a config file.
var pastedQuotes = regexp.MustCompile(`^"([^"\\]*)"$|^'([^'\\]*)'$`)

func readScalar(value any) (string, error) {
	switch value := value.(type) {
	case nil:
		return "", errors.New(`has no value; remove it, or write "" for an empty one`)
	case bool:
		// YAML reads yes, no, on and off as booleans.
		if value {
			return "yes", nil
		}
		return "no", nil
	case json.Number:
		return readNumber(value)
	case string:
		if strings.ContainsRune(value, 0) {
			return "", errors.New("must not hold a NUL character")
		}
		return pastedQuotes.ReplaceAllString(strings.TrimSpace(value), "$1$2"), nil
	}
	return "", errors.New("must be text, a number or a boolean, not a map or a nested list")
}

// readNumber writes a number without an exponent, which servers do not read.
func readNumber(number json.Number) (string, error) {
	if whole, err := number.Int64(); err == nil {
		return strconv.FormatInt(whole, 10), nil
	}
	// Beyond this, a float has lost digits on its way here.
	const exact = 1 << 53
	float, err := number.Float64()
	if err != nil || float > exact || float < -exact {
		return "", errors.New("is too large a number; put it in quotes if it is meant")
	}
	return strconv.FormatFloat(float, 'f', -1, 64), nil
}

var booleans = map[string]string{"yes": "yes", "true": "yes", "no": "no", "false": "no"}

func readSingle(name, text string) (string, error) {
	boolean, isBoolean := booleans[strings.ToLower(text)]
	switch {
	case strings.ContainsAny(text, "\r\n"):
		return "", errors.New("must be one line; give each setting a key of its own")
	case sizeSettings.match(name):
		size, ok := parseSize(text)
		if !ok {
			return "", errors.New("must be a size such as 512mb, 2gb or 2Gi")
		}
		return formatSize(size), nil
	case isBoolean:
		return boolean, nil
	case name == "appendonly":
		return "", errors.New("must be yes or no")
	}
	return joinWords([]string{text}), nil
}

func readSave(words []string) (string, error) {
	if len(words) == 1 && booleans[strings.ToLower(words[0])] == "no" {
		words = nil
	}
	if len(words)%2 != 0 || slices.ContainsFunc(words, func(word string) bool {
		_, err := strconv.ParseUint(word, 10, 31)
		return err != nil
	}) {
		return "", errors.New(`must be pairs of seconds and changes, such as "3600 1 300 100", or "" for no snapshots`)
	}
	return joinWords(words), nil
}

// readModules makes a line of each module: its path, then its arguments.
func readModules(items []string) ([]string, error) {
	var lines []string
	for module := range strings.Lines(strings.Join(items, "\n")) {
		if strings.ContainsAny(module, `"'`) {
			return nil, errors.New("must be a path and arguments between spaces, with no quotes")
		}
		if words := strings.Fields(module); len(words) > 0 {
			for i, word := range words {
				words[i] = quote(word)
			}
			lines = append(lines, strings.Join(words, " "))
		}
	}
	if len(lines) == 0 {
		return nil, errors.New("must name a module")
	}
	return lines, nil
}

// joinWords writes the arguments of a setting. Kubernetes' binary units, which no server reads, become bytes.
func joinWords(words []string) string {
	if len(words) == 0 {
		return quote("")
	}
	written := make([]string, len(words))
	for i, word := range words {
		written[i] = quote(word)
		if size, ok := parseSize(word); ok && strings.HasSuffix(word, "i") {
			written[i] = strconv.FormatInt(size, 10)
		}
	}
	return strings.Join(written, " ")
}

var bareWord = regexp.MustCompile(`^[\w.,:/%*+=@-]+$`)

// quote writes text so that the server reads it as exactly one argument.
func quote(text string) string {
	if bareWord.MatchString(text) {
		return text
	}
	quoted := []byte{'"'}
	for _, c := range []byte(text) {
		switch {
		case c == '"' || c == '\\':
			quoted = append(quoted, '\\', c)
		case c < ' ' || c >= unicode.MaxASCII:
			quoted = fmt.Appendf(quoted, `\x%02x`, c)
		default:
			quoted = append(quoted, c)
		}
	}
	return string(append(quoted, '"'))
}

const (
	kibibyte = 1 << 10
	mebibyte = 1 << 20
	gibibyte = 1 << 30
)

var (
	sizePattern = regexp.MustCompile(`^([0-9]{1,19}(?:\.[0-9]{1,9})?) ?([a-z]{0,3})$`)
	// The server's kb, mb and gb are powers of two. Its k, m and g are powers of ten.
	sizeUnits = map[string]int64{
		"": 1, "b": 1, "k": 1e3, "m": 1e6, "g": 1e9, "t": 1e12,
		"kb": kibibyte, "mb": mebibyte, "gb": gibibyte, "tb": 1 << 40,
		"ki": kibibyte, "mi": mebibyte, "gi": gibibyte, "ti": 1 << 40,
		"kib": kibibyte, "mib": mebibyte, "gib": gibibyte, "tib": 1 << 40,
	}
)

// parseSize reads a number of bytes, in the server's units or those of Kubernetes.
func parseSize(text string) (int64, bool) {
	match := sizePattern.FindStringSubmatch(strings.ToLower(text))
	if match == nil {
		return 0, false
	}
	number, _ := new(big.Rat).SetString(match[1])
	unit, known := sizeUnits[match[2]]
	if !known || unit == 1 && !number.IsInt() {
		return 0, false
	}
	size := new(big.Int).Mul(number.Num(), big.NewInt(unit))
	size.Quo(size, number.Denom())
	return size.Int64(), size.IsInt64()
}

// formatSize gives each size one spelling, so that another way to write it is no change.
func formatSize(size int64) string {
	switch {
	case size == 0:
		return "0"
	case size%gibibyte == 0:
		return fmt.Sprintf("%dgb", size/gibibyte)
	case size%mebibyte == 0:
		return fmt.Sprintf("%dmb", size/mebibyte)
	case size%kibibyte == 0:
		return fmt.Sprintf("%dkb", size/kibibyte)
	}
	return strconv.FormatInt(size, 10)
}
