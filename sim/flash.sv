// An SPI flash that knows the read command 03h in mode 0, with the usual limits of such chips. Any
// other command or a violation ends the simulation. Outside flash.bin, it is blank.
module flash #(parameter OFFSET = 0, BYTES = 1) (input select_n, clock, to_flash, output reg from_flash = 1);
  localparam SHORTEST_PERIOD = 20000, SELECT_SETUP = 5000, OUTPUT_VALID = 7000;
  reg [7:0] contents[0:BYTES-1];
  reg [31:0] request;
  longint selected = 0, risen = -SHORTEST_PERIOD, bits = 0, place;
  integer file;
  initial begin
    for (integer n = 0; n < BYTES; n++) contents[n] = 255;
    file = $fopen("flash.bin", "rb");
    if (file) void'($fread(contents, file));
  end

  always @(negedge select_n) {selected, bits} = {$time, 64'd0};
  always @(posedge clock) if (!select_n) begin
    if ($time - selected < SELECT_SETUP) $fatal(1, "flash: the clock follows the select too soon");
    if ($time - risen < SHORTEST_PERIOD) $fatal(1, "flash: the clock is too fast");
    risen = $time;
    if (bits < 32) request = {request[30:0], to_flash};
    if (++bits == 8 && request[7:0] != 3) $fatal(1, "flash: the command %h is no read", request[7:0]);
  end
  always @(negedge clock) if (!select_n && bits >= 32) begin
    place = request[23:0] + (bits - 32) / 8 - OFFSET;
    from_flash = !from_flash;
    #OUTPUT_VALID from_flash = place < 0 || place >= BYTES || contents[place][7-bits%8];
  end
endmodule
