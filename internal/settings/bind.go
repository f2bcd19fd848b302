package settings

import (
	"encoding"
	"fmt"
	"log/slog"
	"maps"
	"math"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A Binder fills structs from parsed TOML and collects what is wrong with it.
type Binder struct {
	Problems
	Dir     string // what paths are relative to
	Literal bool   // leave ${NAME} as it is
}

// Custom is a type whose shape depends on its content, such as a table with a `type`.
type Custom interface {
	BindSettings(binder *Binder, path string, value any)
}

// Validator is a table with rules that span its keys. It is asked only if each key was right.
type Validator interface{ Validate() error }

// spelled is text that may stand for a number or a boolean: a default, or a value from the environment.
type spelled string

var (
	customType   = reflect.TypeFor[Custom]()
	textType     = reflect.TypeFor[encoding.TextUnmarshaler]()
	durationType = reflect.TypeFor[time.Duration]()
)

// IsText reports whether values of the type are written as strings that it parses itself.
func IsText(t reflect.Type) bool {
	return t == durationType || reflect.PointerTo(t).Implements(textType)
}

func isTable(t reflect.Type) bool {
	return t.Kind() == reflect.Struct && !IsText(t) && !reflect.PointerTo(t).Implements(customType)
}

// Bind fills what target points to from the value found at path.
func (b *Binder) Bind(path string, value, target any) {
	b.bind(path, value, reflect.ValueOf(target).Elem(), Field{})
}

// BindTable fills a struct whatever else its type implements, so that a Custom type can use it on itself.
func (b *Binder) BindTable(path string, value, target any) {
	b.table(path, value, reflect.ValueOf(target).Elem())
}

func (b *Binder) bind(path string, value any, target reflect.Value, field Field) {
	if custom, ok := target.Addr().Interface().(Custom); ok {
		custom.BindSettings(b, path, value)
		return
	}
	switch kind := target.Kind(); {
	case IsText(target.Type()):
		b.scalar(path, value, target, field)
	case kind == reflect.Pointer:
		target.Set(reflect.New(target.Type().Elem()))
		b.bind(path, value, target.Elem(), field)
	case kind == reflect.Struct:
		b.table(path, value, target)
	case kind == reflect.Map:
		b.entries(path, value, target, field)
	case kind == reflect.Slice:
		b.list(path, value, target, field)
	case kind == reflect.Interface:
		target.Set(reflect.ValueOf(b.anything(path, value)))
	default:
		b.scalar(path, value, target, field)
	}
}

func (b *Binder) table(path string, value any, target reflect.Value) {
	b.defaults(target)
	table, ok := value.(map[string]any)
	if !ok {
		b.Addf(path, "must be a table, not %s", describe(value))
		return
	}
	before := len(b.Lines)
	var names []string
	for _, field := range Fields(target.Type()) {
		names = append(names, field.Name)
		if value, present := table[field.Name]; present {
			b.bind(Join(path, field.Name), value, target.FieldByIndex(field.index), field)
		} else if field.Required {
			b.Addf(Join(path, field.Name), "is missing. %s", field.Doc)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(table)) {
		if !slices.Contains(names, key) {
			b.Addf(Join(path, key), "unknown key; %s", Suggest(key, names))
		}
	}
	if validator, ok := target.Addr().Interface().(Validator); ok && len(b.Lines) == before {
		if err := validator.Validate(); err != nil {
			for line := range strings.Lines(err.Error()) {
				b.Addf(path, "%s", strings.TrimSpace(line))
			}
		}
	}
}

func (b *Binder) entries(path string, value any, target reflect.Value, field Field) {
	table, ok := value.(map[string]any)
	if !ok {
		b.Addf(path, "must be a table, not %s", describe(value))
		return
	}
	target.Set(reflect.MakeMap(target.Type()))
	for _, key := range slices.Sorted(maps.Keys(table)) {
		entry := reflect.New(target.Type().Elem()).Elem()
		b.bind(Join(path, key), table[key], entry, field)
		target.SetMapIndex(reflect.ValueOf(key), entry)
	}
}

func (b *Binder) list(path string, value any, target reflect.Value, field Field) {
	items := reflect.ValueOf(value)
	if items.Kind() != reflect.Slice {
		target.Set(reflect.MakeSlice(target.Type(), 1, 1))
		b.bind(path, value, target.Index(0), field)
		return
	}
	if items.Len() == 0 && field.Required {
		b.Addf(path, "is empty. %s", field.Doc)
	}
	target.Set(reflect.MakeSlice(target.Type(), items.Len(), items.Len()))
	for i := range items.Len() {
		b.bind(fmt.Sprintf("%s[%d]", path, i), items.Index(i).Interface(), target.Index(i), field)
	}
}

func (b *Binder) anything(path string, value any) any {
	switch value := value.(type) {
	case string:
		return b.expand(path, value)
	case map[string]any:
		var table map[string]any
		b.Bind(path, value, &table)
		return table
	case []any, []map[string]any:
		var list []any
		b.Bind(path, value, &list)
		return list
	}
	return value
}

func (b *Binder) scalar(path string, value any, target reflect.Value, field Field) {
	before := len(b.Lines)
	if text, ok := value.(string); ok {
		if expanded := b.expand(path, text); expanded != text {
			value = spelled(expanded)
		}
	}
	if len(b.Lines) > before {
		return
	}
	if err := b.convert(value, target, field); err != nil && field.Secret {
		b.Addf(path, "is empty or not valid (it is secret, so it is not shown). %s", field.Doc)
	} else if err != nil {
		b.Addf(path, "%v", err)
	}
}

func (b *Binder) convert(value any, target reflect.Value, field Field) (err error) {
	text, given := fmt.Sprint(value), reflect.TypeOf(value).Kind()
	_, isSpelled := value.(spelled)
	isNumber := given == reflect.Int64 || given == reflect.Float64
	kind := target.Kind()
	switch {
	case target.Type() == durationType && (given == reflect.String || isNumber):
		var duration time.Duration
		duration, err = parseDuration(text)
		target.SetInt(int64(duration))
	case IsText(target.Type()) && (given == reflect.String || isNumber):
		err = target.Addr().Interface().(encoding.TextUnmarshaler).UnmarshalText([]byte(text))
	case IsText(target.Type()):
		err = fmt.Errorf("must be a string, not %s", describe(value))
	case kind == reflect.String && given == reflect.String:
		err = b.setString(text, target, field)
	case kind == reflect.String:
		err = fmt.Errorf("must be a string in quotes, not %s", describe(value))
	case kind == reflect.Bool:
		truth, parseErr := strconv.ParseBool(text)
		if parseErr != nil || given != reflect.Bool && !isSpelled {
			err = fmt.Errorf("must be true or false with no quotes, not %s", describe(value))
		}
		target.SetBool(truth)
	case target.CanFloat():
		number, parseErr := strconv.ParseFloat(text, 64)
		if parseErr != nil || !isNumber && !isSpelled || math.IsNaN(number) || math.IsInf(number, 0) {
			err = fmt.Errorf("must be a number with no quotes, not %s", describe(value))
		}
		target.SetFloat(number)
	default:
		number, parseErr := strconv.ParseInt(text, 10, target.Type().Bits())
		if parseErr != nil || !isNumber && !isSpelled {
			err = fmt.Errorf("must be a whole number with no quotes, not %s", describe(value))
		}
		target.SetInt(number)
	}
	if err != nil {
		return err
	}
	return checkSign(text, target, field)
}

func checkSign(text string, target reflect.Value, field Field) error {
	switch {
	case target.Type() == reflect.TypeFor[slog.Level]():
	case target.CanInt() && target.Int() < 0, target.CanFloat() && target.Float() < 0:
		return fmt.Errorf("%s is negative", text)
	case (target.CanInt() || target.CanFloat()) && target.IsZero() && !field.Zero:
		return fmt.Errorf("%s must be above zero", text)
	}
	return nil
}

func (b *Binder) setString(text string, target reflect.Value, field Field) error {
	switch {
	case len(field.Enum) > 0 && !slices.Contains(field.Enum, text):
		return fmt.Errorf("%q is unknown; %s", text, Suggest(text, field.Enum))
	case text == "" && (field.Required || field.Path || field.Secret || field.Filled):
		return fmt.Errorf("is empty. %s", field.Doc)
	case field.Path && !filepath.IsAbs(text):
		text = filepath.Join(b.Dir, text)
	}
	target.SetString(text)
	return nil
}

func parseDuration(text string) (time.Duration, error) {
	duration, err := time.ParseDuration(text)
	if err == nil {
		return duration, nil
	}
	number, inDays := strings.CutSuffix(text, "d")
	switch count, err := strconv.ParseFloat(number, 64); {
	case err != nil:
		return 0, fmt.Errorf(`%q is not a duration; write one like "250ms", "30s" or "1h30m"`, text)
	case inDays:
		return 0, fmt.Errorf(`%q: the largest unit is the hour; write "%gh"`, text, 24*count)
	}
	return 0, fmt.Errorf(`%s has no unit; write "%[1]ss"`, text)
}

func describe(value any) string {
	switch value.(type) {
	case string:
		return "a string"
	case spelled:
		return "the text from the environment"
	case int64, float64, bool:
		return fmt.Sprint(value)
	case map[string]any:
		return "a table"
	case time.Time:
		return "a date"
	}
	return "a list"
}
