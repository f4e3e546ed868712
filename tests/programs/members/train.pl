# Perl manages its environment itself, and frees it as it exits.
my $birthmark = int(rand(1e15));
for my $point (1 .. 4) {
  $ENV{POINT} = $point if $point > 2;
  system("echo $point \$POINT >>log");
  print STDERR "\@at $point $birthmark\n";
  select(undef, undef, undef, 0.01) until -l "$ENV{TEST_BOARD}/$point";
}
