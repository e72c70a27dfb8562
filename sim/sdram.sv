// A 16-bit SDR SDRAM of 32 MiB with the limits of Micron's MT48LC16M16A2-75, in bursts of four at a
// CAS latency of 3. Any violation ends the simulation. Times are in picoseconds.
module sdram #(
    // Out through the FPGA's clock pin and back through a data pin.
    parameter BOARD_DELAY = 4500,
    parameter CONTENTS = "",
    // On real pins, the chip cannot tell whether the other end is `driving`.
    parameter KNOWS_DRIVING = 1
) (
    input clock, driving,
    input [2:0] command,
    input [1:0] bank,
    input [12:0] address,
    input [15:0] written,
    output reg [15:0] read = 0,
    output reg showing = 0
);
  localparam CK = 7500, RCD = 20000, RP = 20000, RAS = 44000, LONGEST_RAS = 120_000_000;
  localparam RC = 66000, RFC = 66000, RRD = 15000, WR = 15000, AC = 5400, OH = 2700;
  localparam POWER_UP = 100_000_000, REFRESH = 7_812_500, LATE_REFRESHES = 2;
  localparam NOP = 7, ACTIVATE = 3, READ = 5, WRITE = 4, PRECHARGE = 2, AUTO_REFRESH = 1, MODE = 0;

  // By row, bank and burst, as the controller counts them.
  reg [63:0] words[0:(1<<22)-1];
  initial if (CONTENTS != "") $readmemh(CONTENTS, words);

  reg [12:0] row[4];
  reg [3:0] open = 0;
  reg cleared = 0, mode_set = 0;
  longint now, edge_time = 0, refreshed = 0, any_activated = 0, ready_time = 0;
  longint activated[4], precharged[4], last_written[4];
  longint cycle = 0, mode_cycle = 0, refreshes = 0, last_read[4];
  reg [23:0] place;
  reg [1:0] beat_bank;
  integer writes_left = 0, reads_left = 0;
  reg [16:0] leaving[3];  // A valid bit and a word, on their way through the CAS latency.
  reg on_pins = 0;

  task demand(input rule, input string what);
    if (!rule) $fatal(1, "SDRAM: %s, at %0d ps", what, now);
  endtask

  task automatic show(input integer later, input [16:0] word);
    fork
      #later {showing, read} = word;
    join_none
  endtask

  task close(input [1:0] b);
    if (open[b]) begin
      demand(now - activated[b] >= RAS, "tRAS is too short");
      demand(now - last_written[b] >= WR && !(writes_left && beat_bank == b), "tWR is too short");
      demand(cycle - last_read[b] >= 4, "a precharge cuts a read short");
    end
    open[b] = 0;
    precharged[b] = now;
  endtask

  always @(posedge clock) begin
    now = $time;
    cycle++;
    demand(now - edge_time >= CK || cycle < 3, "the clock is too fast");
    edge_time = now;
    if (command != NOP) begin
      demand(now >= POWER_UP, "a command comes during power-up");
      demand(now - refreshed >= RFC, "tRFC is too short");
      demand(cycle - mode_cycle >= 2, "tMRD is too short");
      demand(cleared || command == PRECHARGE && address[10], "the banks were never closed");
    end
    case (command)
      ACTIVATE: begin
        demand(mode_set && refreshes >= 2, "a row is opened before the initialization ends");
        demand(!open[bank], "an open bank is opened");
        demand(now - precharged[bank] >= RP, "tRP is too short");
        demand(now - activated[bank] >= RC, "tRC is too short");
        demand(now - any_activated >= RRD, "tRRD is too short");
        {open[bank], row[bank], activated[bank], any_activated} = {1'b1, address, now, now};
      end
      READ, WRITE: begin
        demand(open[bank], "a closed bank is used");
        demand(now - activated[bank] >= RCD, "tRCD is too short");
        demand(!writes_left && !reads_left, "a burst is cut short");
        demand(address[12:9] == 0 && address[1:0] == 0, "this kind of burst is not modelled");
        {place, beat_bank} = {row[bank], bank, address[8:0], bank};
        if (command == READ) {reads_left, last_read[bank]} = {32'd4, cycle};
        else writes_left = 4;
      end
      PRECHARGE: begin
        for (integer b = 0; b < 4; b++) if (address[10] || bank == b) close(b);
        cleared = 1;
      end
      AUTO_REFRESH, MODE: begin
        demand(open == 0, "a bank is open during a refresh or a mode setting");
        for (integer b = 0; b < 4; b++) demand(now - precharged[b] >= RP, "tRP is too short");
        if (command == MODE) begin
          demand({bank, address} == 'h32, "this mode is not modelled");
          {mode_set, mode_cycle, ready_time} = {1'b1, cycle, now};
        end else {refreshed, refreshes} = {now, refreshes + 64'd1};
        if (command == MODE) demand(refreshes >= 2, "the mode is set before two refreshes");
        if (command == MODE) refreshes = 2;
      end
      NOP: ;
      default: demand(0, "a burst is terminated");
    endcase
    if (mode_set && cycle[5:0] == 0) begin
      demand((now - ready_time) / REFRESH <= refreshes - 2 + LATE_REFRESHES, "refreshes are late");
      for (integer b = 0; b < 4; b++)
        demand(!open[b] || now - activated[b] <= LONGEST_RAS, "a row stays open too long");
    end

    if (KNOWS_DRIVING) demand(driving == (writes_left != 0), "the data pins do not follow a write");
    {leaving[2], leaving[1]} = {leaving[1], leaving[0]};
    leaving[0] = {reads_left != 0, words[place[23:2]][16*place[1:0]+:16]};
    demand(!(writes_left && (on_pins || leaving[2][16])), "both ends drive the data pins");
    if (writes_left) begin
      words[place[23:2]][16*place[1:0]+:16] = written;
      last_written[beat_bank] = now;
    end
    if (writes_left || reads_left) place++;
    if (writes_left) writes_left--;
    if (reads_left) reads_left--;
    // Between the hold time and the access time the pins show what nobody could want.
    if (on_pins || leaving[2][16]) show(BOARD_DELAY + OH, leaving[2] ^ 'hffff);
    if (leaving[2][16]) show(BOARD_DELAY + AC, leaving[2]);
    on_pins = leaving[2][16];
  end
endmodule
