package config

// The fuzz targets go round the file system and the environment.
var (
	Parse           = parse
	SetFromVariable = (*Config).setFromVariable
)
