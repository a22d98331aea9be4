package main

import (
	"bytes"
	"fmt"
	"image/color"
	"math"
	"slices"
	"strconv"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/text"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgimg"

	"github.com/weft-fabric/weft/tools/bench/trial"
)

const (
	plotWidth, plotHeight vg.Length = 940, 600
	legendHeight          vg.Length = 56
	margin                vg.Length = 12
)

// The colours stay apart for readers who confuse red and green, and the marks do in grey.
var looks = map[contender]struct {
	colour color.RGBA
	mark   draw.GlyphDrawer
}{
	weft:     {color.RGBA{0, 114, 178, 255}, draw.CircleGlyph{}},
	plainC:   {color.RGBA{40, 40, 40, 255}, draw.SquareGlyph{}},
	ucx:      {color.RGBA{230, 159, 0, 255}, draw.PyramidGlyph{}},
	tcpConn:  {color.RGBA{0, 158, 115, 255}, draw.BoxGlyph{}},
	buffered: {color.RGBA{120, 200, 170, 255}, draw.CrossGlyph{}},
	gRPC:     {color.RGBA{204, 121, 167, 255}, draw.TriangleGlyph{}},
}

// curve is one contender's best figures across the sizes of a sweep, with their spreads.
type curve struct {
	plotter.XYs
	plotter.YErrors
	of setup
}

// key is an entry of the legend.
type key struct {
	label  string
	thumbs []plot.Thumbnailer
}

// plot returns a PNG with a panel for each sweep on each medium, on the last release, or nil if no
// case has a curve to show. Reads are left to the tables, since they look like writes.
func (r *report) plot() ([]byte, error) {
	var keys []key
	panels := make([][]*plot.Plot, len(media))
	for i, on := range media {
		for _, s := range sweeps {
			if s.work == trial.Read {
				continue
			}
			panel, err := r.panel(s, on, &keys)
			if err != nil {
				return nil, err
			}
			panels[i] = append(panels[i], panel)
		}
	}
	if len(keys) == 0 {
		return nil, nil
	}

	picture := vgimg.NewWith(vgimg.UseWH(plotWidth, plotHeight), vgimg.UseDPI(130))
	whole := draw.New(picture)
	tiles := draw.Tiles{
		Rows: len(panels), Cols: len(panels[0]), PadX: 2 * margin, PadY: 1.5 * margin,
		PadTop: margin, PadLeft: margin, PadRight: margin, PadBottom: legendHeight,
	}
	for i, line := range panels {
		for j, panel := range line {
			if panel != nil {
				panel.Draw(tiles.At(whole, j, i))
			}
		}
	}
	r.drawLegend(whole, keys)
	var png bytes.Buffer
	_, err := vgimg.PngCanvas{Canvas: picture}.WriteTo(&png)
	return png.Bytes(), err
}

func (r *report) curves(s sweep, on medium) []curve {
	newest := r.Releases[len(r.Releases)-1]
	curves := make([]curve, len(s.entrants(on, 0, newest)))
	for _, size := range s.sizes {
		for i, c := range s.entrants(on, size, newest) {
			found := r.find(c)
			if found == nil || found.Failure != "" {
				continue
			}
			if figure := found.spread(s.metric); min(figure.Best, figure.Worst) > 0 {
				curves[i].of = c
				curves[i].XYs = append(curves[i].XYs, plotter.XY{X: float64(size), Y: figure.Best})
				curves[i].YErrors = append(curves[i].YErrors, struct{ Low, High float64 }{max(figure.Best-figure.Worst, 0), max(figure.Worst-figure.Best, 0)})
			}
		}
	}
	return slices.DeleteFunc(curves, func(c curve) bool { return len(c.XYs) < 2 })
}

// panel returns nil if there is nothing to show. It adds its curves to keys.
func (r *report) panel(s sweep, on medium, keys *[]key) (*plot.Plot, error) {
	curves := r.curves(s, on)
	if len(curves) == 0 {
		return nil, nil
	}
	p := plot.New()
	better := map[bool]string{true: "lower", false: "higher"}[s.work == trial.PingPong]
	p.Title.Text, p.Title.TextStyle.Font, p.Title.Padding = fmt.Sprintf("%s on %s", s.title, on), sans(13), 6
	p.Y.Label.Text, p.Y.Label.TextStyle.Font = fmt.Sprintf("%s (%s is better)", s.metric.unit, better), sans(10)
	p.X.Tick.Label.Font, p.Y.Tick.Label.Font = sans(10), sans(10)
	var sizes plot.ConstantTicks
	for _, size := range s.sizes {
		sizes = append(sizes, plot.Tick{Value: float64(size), Label: trial.Bytes(size).String()})
	}
	p.X.Scale, p.X.Tick.Marker = plot.LogScale{}, sizes
	grid := plotter.NewGrid()
	grid.Vertical.Color, grid.Horizontal.Color = color.Gray{230}, color.Gray{230}
	p.Add(grid)

	known := len(*keys)
	for _, c := range slices.Backward(curves) { // so that Weft's lie on top
		thumbs, err := r.addCurve(p, c)
		if err != nil {
			return nil, err
		}
		if !slices.ContainsFunc(*keys, func(k key) bool { return k.label == c.of.label() }) {
			*keys = slices.Insert(*keys, known, key{c.of.label(), thumbs})
		}
	}
	if s.work == trial.Write {
		p.Y.Min, p.Y.Max = 0, p.Y.Max*1.05
	} else {
		p.Y.Scale, p.Y.Tick.Marker = plot.LogScale{}, plot.TickerFunc(logTicks)
		p.Y.Min, p.Y.Max = p.Y.Min/1.3, p.Y.Max*1.3
	}
	return p, nil
}

func (r *report) addCurve(p *plot.Plot, c curve) ([]plot.Thumbnailer, error) {
	line, marks, err := plotter.NewLinePoints(c.XYs)
	if err != nil {
		return nil, err
	}
	bars, err := plotter.NewYErrorBars(c)
	if err != nil {
		return nil, err
	}
	look := looks[c.of.Contender]
	line.Color, line.Width = look.colour, 1.2
	if c.of.Contender == weft {
		line.Width = 2.2
	}
	marks.Color, marks.Shape, marks.Radius = look.colour, look.mark, 2.8
	bars.Color, bars.Width, bars.CapWidth = look.colour, 0.6, 4
	p.Add(bars, line, marks)
	return []plot.Thumbnailer{line, marks}, nil
}

// logTicks labels the powers of ten, and 2 and 5 times them where there is room.
func logTicks(low, high float64) (ticks []plot.Tick) {
	for power := int(math.Floor(math.Log10(low))); math.Pow10(power) <= high; power++ {
		for _, multiple := range []float64{1, 2, 5} {
			tick := plot.Tick{Value: multiple * math.Pow10(power)}
			if multiple == 1 || high/low < 1000 {
				tick.Label = strconv.FormatFloat(tick.Value, 'f', max(-power, 0), 64)
			}
			if tick.Value >= low && tick.Value <= high {
				ticks = append(ticks, tick)
			}
		}
	}
	return ticks
}

// drawLegend puts the keys in one line under the panels, and the method under that.
func (r *report) drawLegend(c draw.Canvas, keys []key) {
	const thumb, gap vg.Length = 28, 5
	style := text.Style{Color: color.Black, Font: sans(11), YAlign: text.YCenter, Handler: plot.DefaultTextHandler}
	x, y := plotWidth/2, legendHeight*0.6
	for _, k := range keys {
		x -= (thumb + 4*gap + style.Width(k.label)) / 2
	}
	for _, k := range keys {
		box := draw.Canvas{Canvas: c.Canvas, Rectangle: vg.Rectangle{Min: vg.Point{X: x, Y: y - gap}, Max: vg.Point{X: x + thumb, Y: y + gap}}}
		for _, t := range k.thumbs {
			t.Thumbnail(&box)
		}
		c.FillText(style, vg.Point{X: x + thumb + gap, Y: y}, k.label)
		x += thumb + 4*gap + style.Width(k.label)
	}
	style.Font, style.Color, style.XAlign = sans(9), color.Gray{90}, text.XCenter
	c.FillText(style, vg.Point{X: plotWidth / 2, Y: margin}, fmt.Sprintf(
		"Two processes on %s. The best of %s runs, with a bar to the worst. C, UCX and plain net.TCPConn send each message alone.",
		r.Machine.hardware(), r.rounds()))
}

func sans(size vg.Length) font.Font {
	return font.Font{Typeface: "Liberation", Variant: "Sans", Size: size}
}
