//! Wraps the emulator to limit how many combining characters one cell can hold.

use alacritty_terminal::event::EventListener;
use alacritty_terminal::index::{Column, Point};
use alacritty_terminal::term::Term;
use alacritty_terminal::vte::ansi::{
    Attr, CharsetIndex, ClearMode, CursorShape, CursorStyle, Handler, KeyboardModes, KeyboardModesApplyBehavior,
    LineClearMode, Mode, PrivateMode, Rgb, StandardCharset, TabulationClearMode,
};

/// The most combining characters on one cell. No script or emoji needs this many.
pub(super) const MAX_MARKS: usize = 16;
const FIRST_MARK: char = '\u{ad}';

/// Does not forward hyperlinks or the clipboard, which nothing reads.
pub(super) struct BoundedTerm<'t, T>(pub &'t mut Term<T>);

macro_rules! forward {
    ($($method:ident($($name:ident: $kind:ty),*);)*) => {
        $(fn $method(&mut self, $($name: $kind),*) {
            Handler::$method(self.0, $($name),*);
        })*
    };
}

impl<T: EventListener> Handler for BoundedTerm<'_, T> {
    fn input(&mut self, character: char) {
        self.0.input(character);
        if character < FIRST_MARK {
            return;
        }
        // A mark goes on the cursor's cell, the one before, or the wide character before that.
        let Point { line, column } = self.0.grid().cursor.point;
        for column in column.0.saturating_sub(2)..=column.0 {
            let cell = &mut self.0.grid_mut()[line][Column(column)];
            if cell.zerowidth().is_some_and(|marks| marks.len() > MAX_MARKS) {
                cell.extra = None;
            }
        }
    }

    forward! {
        decaln();
        goto(line: i32, col: usize);
        goto_line(line: i32);
        goto_col(col: usize);
        insert_blank(count: usize);
        move_up(lines: usize);
        move_down(lines: usize);
        move_forward(cols: usize);
        move_backward(cols: usize);
        identify_terminal(intermediate: Option<char>);
        report_keyboard_mode();
        push_keyboard_mode(mode: KeyboardModes);
        pop_keyboard_modes(to_pop: u16);
        set_keyboard_mode(mode: KeyboardModes, apply: KeyboardModesApplyBehavior);
        device_status(arg: usize);
        move_down_and_cr(lines: usize);
        move_up_and_cr(lines: usize);
        put_tab(count: u16);
        backspace();
        carriage_return();
        linefeed();
        bell();
        substitute();
        newline();
        set_horizontal_tabstop();
        scroll_up(lines: usize);
        scroll_down(lines: usize);
        insert_blank_lines(lines: usize);
        delete_lines(lines: usize);
        erase_chars(count: usize);
        delete_chars(count: usize);
        move_backward_tabs(count: u16);
        move_forward_tabs(count: u16);
        save_cursor_position();
        restore_cursor_position();
        clear_line(mode: LineClearMode);
        set_color(index: usize, color: Rgb);
        dynamic_color_sequence(prefix: String, index: usize, terminator: &str);
        reset_color(index: usize);
        clear_screen(mode: ClearMode);
        clear_tabs(mode: TabulationClearMode);
        reset_state();
        reverse_index();
        terminal_attribute(attr: Attr);
        set_private_mode(mode: PrivateMode);
        unset_private_mode(mode: PrivateMode);
        report_private_mode(mode: PrivateMode);
        set_mode(mode: Mode);
        unset_mode(mode: Mode);
        report_mode(mode: Mode);
        set_scrolling_region(top: usize, bottom: Option<usize>);
        set_keypad_application_mode();
        unset_keypad_application_mode();
        configure_charset(index: CharsetIndex, charset: StandardCharset);
        set_active_charset(index: CharsetIndex);
        set_cursor_style(style: Option<CursorStyle>);
        set_cursor_shape(shape: CursorShape);
        set_title(title: Option<String>);
        push_title();
        pop_title();
        text_area_size_pixels();
        text_area_size_chars();
    }
}
